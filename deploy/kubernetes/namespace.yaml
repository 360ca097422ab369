apiVersion: v1
kind: Namespace
metadata:
  name: cordon
  labels:
    # The baseline level forbids the workers' unconfined profiles. The servers meet restricted.
    pod-security.kubernetes.io/enforce: privileged
