apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: cordon
resources: [namespace.yaml, server.yaml, worker.yaml]
# Add newName, for wherever you have pushed the image.
images:
  - {name: cordon, newTag: latest}
# A change to either file makes a new name, and so restarts its pods.
configMapGenerator:
  - {name: cordon-server, files: [server.toml]}
  - {name: cordon-worker, files: [worker.toml]}
