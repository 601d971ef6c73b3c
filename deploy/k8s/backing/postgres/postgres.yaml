apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
  labels:
    app.kubernetes.io/name: postgres
spec:
  serviceName: postgres
  selector:
    matchLabels:
      app.kubernetes.io/name: postgres
  template:
    metadata:
      labels:
        app.kubernetes.io/name: postgres
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17
          command:
            - bash
            - -ec
            - |
              if [[ ! -d $PGDATA ]]; then
                rm -rf "$PGDATA.new"
                initdb "$PGDATA.new" --username postgres --pwfile <(echo "$PASSWORD") --auth scram-sha-256 --encoding UTF8 --locale C
                echo 'host all all all scram-sha-256' >>"$PGDATA.new/pg_hba.conf"
                mv "$PGDATA.new" "$PGDATA"
              fi
              chmod 700 "$PGDATA"
              exec postgres -c listen_addresses='*' -c unix_socket_directories= -c shared_buffers=256MB
          env:
            - {name: PGDATA, value: /data/postgres}
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: database, key: password}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=postgres]
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  selector:
    app.kubernetes.io/name: postgres
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postgres
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: postgres}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: checkpoint}
      ports: [{port: 5432}]
