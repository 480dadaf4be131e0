# Set the image and HDFS_NAMENODE, then: kubectl apply -f docker/kubernetes.yml
#
# A StatefulSet gives a pod's replacement the same host name, and so the same files in HDFS, and
# the same volume, and so the same buffer.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: logchute
spec:
  serviceName: logchute-pods
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: logchute }
  template:
    metadata:
      labels: { app.kubernetes.io/name: logchute }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "24220"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Longer than the drain below.
      terminationGracePeriodSeconds: 270
      securityContext:
        runAsNonRoot: true
        fsGroup: 24224
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: logchute
          image: logchute:0.1.0
          env:
            - { name: HDFS_NAMENODE, value: "namenode-1:9870,namenode-2:9870" }
            - { name: BUFFER_LIMIT, value: 16g }
          ports:
            - { name: forward, containerPort: 24224 }
            - { name: status, containerPort: 24220 }
          # A pod that is scaled away never comes back for its buffer, so each drains before it stops.
          lifecycle:
            preStop:
              exec: { command: [logchute, drain, --timeout, 4m] }
          startupProbe:
            httpGet: { path: /healthz, port: status }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: status }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: status }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 128Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: buffer, mountPath: /var/lib/logchute }
            - { name: tmp, mountPath: /tmp }
      volumes:
        # For the Kerberos tickets of a Kafka client.
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 16Mi }
  volumeClaimTemplates:
    - metadata:
        name: buffer
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
---
# One address for all collectors. The affinity brings a re-sent frame to the pod that stored it.
apiVersion: v1
kind: Service
metadata:
  name: logchute
spec:
  selector: { app.kubernetes.io/name: logchute }
  sessionAffinity: ClientIP
  ports:
    - { name: forward, port: 24224, targetPort: forward }
---
# A name for each collector, such as logchute-0.logchute-pods.
apiVersion: v1
kind: Service
metadata:
  name: logchute-pods
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: logchute }
  ports:
    - { name: forward, port: 24224, targetPort: forward }
    - { name: status, port: 24220, targetPort: status }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: logchute
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: logchute }
