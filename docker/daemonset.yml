# An agent on each node, which takes the containers' logs to the collectors of kubernetes.yml
# exactly once. Set the image, then: kubectl apply -f docker/daemonset.yml
#
# The node's folder /var/lib/logchute-agent has the positions and the buffer, so a pod's
# replacement goes on where it stopped.
apiVersion: v1
kind: ConfigMap
metadata:
  name: logchute-agent
data:
  logchute.conf: |
    <source>
      @type tail
      @id containers
      path /var/log/containers/*.log
      # An agent that read its own warnings could feed itself.
      exclude_path /var/log/containers/logchute-agent-*.log
      tag container.*
      path_key file
      read_from_head true
      emit_unmatched_lines true
      # The format of containerd and CRI-O. docs/filters.md has the settings for Docker's.
      <parse>
        @type regexp
        expression /^(?<time>[^ ]+) (?<stream>stdout|stderr) (?<logtag>[^ ]*) (?<log>.*)$/
        time_format %Y-%m-%dT%H:%M:%S.%N%z
      </parse>
    </source>

    <source>
      @type monitor_agent
      port 24220
    </source>

    # The runtime splits a line at 16 KiB.
    <filter container.**>
      @type concat
      @id split_lines
      key log
      separator ""
      use_partial_cri_logtag true
      partial_cri_logtag_key logtag
    </filter>

    # One tag for each namespace, which the collectors make a folder of.
    <match container.**>
      @type rewrite_tag_filter
      <rule>
        key file
        pattern /_([^_]+)_[^_]+$/
        tag kubernetes.$1
      </rule>
    </match>

    # Each server must be one collector, since only that one can recognise a repeated batch.
    <match kubernetes.*>
      @type forward
      @id collectors
      <server>
        host logchute-0.logchute-pods
      </server>
      <server>
        host logchute-1.logchute-pods
      </server>
      <buffer>
        flush_interval 1s
        retry_forever true
        total_limit_size 2g
      </buffer>
    </match>

    <label @FLUENT_LOG>
    </label>
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: logchute-agent
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: logchute-agent }
  template:
    metadata:
      labels: { app.kubernetes.io/name: logchute-agent }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "24220"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      tolerations:
        - operator: Exists
      securityContext:
        # The runtime's log files belong to root.
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: logchute
          image: logchute:0.1.0
          ports:
            - { name: status, containerPort: 24220 }
          startupProbe:
            httpGet: { path: /healthz, port: status }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: status }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: conf, mountPath: /etc/logchute, readOnly: true }
            - { name: logs, mountPath: /var/log, readOnly: true }
            - { name: state, mountPath: /var/lib/logchute }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: conf
          configMap: { name: logchute-agent }
        - name: logs
          hostPath: { path: /var/log }
        - name: state
          hostPath: { path: /var/lib/logchute-agent, type: DirectoryOrCreate }
        # For the Kerberos tickets of a Kafka client.
        - name: tmp
          emptyDir: { medium: Memory, sizeLimit: 16Mi }
