apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: nats
spec:
  replicas: 3
  # Time for a restarted server to catch up before the next one goes.
  minReadySeconds: 10
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app.kubernetes.io/name: nats}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: nats}
      containers:
        - name: nats
          args: [--config, /etc/nats/cluster.conf]
          env:
            # Named again so that it stays above the variable that refers to it.
            - name: NATS_TOKEN
            - name: NATS_ROUTES
              value: >-
                ["nats://route:$(NATS_TOKEN)@nats-0.nats-peers:6222",
                "nats://route:$(NATS_TOKEN)@nats-1.nats-peers:6222",
                "nats://route:$(NATS_TOKEN)@nats-2.nats-peers:6222"]
