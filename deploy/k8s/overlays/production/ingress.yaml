# gRPC and REST share the port, so the controller has to speak HTTP/2 without TLS to the gateway.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: gateway
  annotations:
    traefik.ingress.kubernetes.io/router.tls: "true"
spec:
  tls:
    - hosts: [pi-harness.example.com]
      secretName: gateway-tls
  rules:
    - host: pi-harness.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: gateway
                port: {name: api}
