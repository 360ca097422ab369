apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: cordon-shared}
spec:
  # Name a storageClassName on which flock works between nodes.
  accessModes: [ReadWriteMany]
  resources: {requests: {storage: 100Gi}}
---
apiVersion: v1
kind: Service
metadata: {name: cordon}
spec:
  selector: {app: cordon-server}
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: cordon-server}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: cordon-server}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: cordon-server}
spec:
  replicas: 2
  selector: {matchLabels: {app: cordon-server}}
  template:
    metadata: {labels: {app: cordon-server}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the pause, the drain and the recording of what it cancels.
      terminationGracePeriodSeconds: 160
      # A fleet's server runs no command, so it needs no namespaces.
      securityContext:
        runAsNonRoot: true
        runAsUser: 7400
        runAsGroup: 7400
        fsGroup: 7400
        fsGroupChangePolicy: OnRootMismatch # or each start changes the modes of tenants' files
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {app: cordon-server}}
      containers:
        - name: server
          image: cordon
          args:
            - serve
            - --listen=:7400
            - --cert=/etc/cordon/tls/tls.crt
            - --key=/etc/cordon/tls/tls.key
            - --drain=130s
          env:
            - {name: CORDON_CONFIG, value: /etc/cordon/policy/server.toml}
          envFrom:
            - secretRef: {name: cordon-server}
          ports:
            - {name: https, containerPort: 7400}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 60
          # Not /readyz: a restart would end runs that can outlive an outage.
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            preStop: {sleep: {seconds: 5}} # until the Service has stopped sending to it
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: shared, mountPath: /var/lib/cordon}
            - {name: tmp, mountPath: /tmp}
            - {name: policy, mountPath: /etc/cordon/policy, readOnly: true}
            - {name: tls, mountPath: /etc/cordon/tls, readOnly: true}
      volumes:
        - {name: shared, persistentVolumeClaim: {claimName: cordon-shared}}
        - {name: tmp, emptyDir: {}}
        - {name: policy, configMap: {name: cordon-server}}
        - {name: tls, secret: {secretName: cordon-tls, defaultMode: 0440}}
