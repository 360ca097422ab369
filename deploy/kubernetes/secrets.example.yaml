# Fill in a copy, and keep it out of version control.
apiVersion: v1
kind: Secret
metadata: {name: cordon-server, namespace: cordon}
stringData:
  CORDON_DATABASE: postgres://cordon:PASSWORD@postgres.example/cordon?sslmode=verify-full
  CORDON_NATS: tls://server:PASSWORD@nats.example:4222
---
apiVersion: v1
kind: Secret
metadata: {name: cordon-worker, namespace: cordon}
stringData:
  CORDON_NATS: tls://worker:PASSWORD@nats.example:4222
---
# The servers answer for this certificate's names.
apiVersion: v1
kind: Secret
metadata: {name: cordon-tls, namespace: cordon}
type: kubernetes.io/tls
stringData:
  tls.crt: CERTIFICATE
  tls.key: KEY
