apiVersion: apps/v1
kind: Deployment
metadata: {name: cordon-worker}
spec:
  replicas: 3
  selector: {matchLabels: {app: cordon-worker}}
  template:
    metadata: {labels: {app: cordon-worker}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the drain.
      terminationGracePeriodSeconds: 160
      # The pod's own user namespace, without which procMount cannot be Unmasked.
      hostUsers: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7400
        runAsGroup: 7400
        fsGroup: 7400
      containers:
        # It listens on no port, so it has no probes. It reconnects to NATS, or else exits.
        - name: worker
          image: cordon
          args: [worker, --max-runs=4, --drain=130s]
          env:
            - {name: CORDON_CONFIG, value: /etc/cordon/policy/worker.toml}
          envFrom:
            - secretRef: {name: cordon-worker}
          resources:
            requests: {cpu: "1", memory: 5Gi}
            # Above --max-runs times the policy's memory, as going over can end every run in the pod.
            limits: {memory: 5Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            # A runtime's defaults forbid a sandbox its namespaces, its mounts and its own /proc.
            seccompProfile: {type: Unconfined}
            appArmorProfile: {type: Unconfined}
            procMount: Unmasked
          volumeMounts:
            - {name: state, mountPath: /var/lib/cordon}
            - {name: tmp, mountPath: /tmp}
            - {name: policy, mountPath: /etc/cordon/policy, readOnly: true}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: policy, configMap: {name: cordon-worker}}
