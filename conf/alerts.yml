# Prometheus alert rules for logchute. `logchute status HOST` names the file and the cause.
groups:
  - name: logchute
    rules:
      - alert: LogchuteDown
        # Finds the collectors by what they served before, whatever their job is called.
        expr: up == 0 and on (job, instance) last_over_time(logchute_ready[1d])
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: What it has acknowledged waits in its buffer until it runs again.

      - alert: LogchuteNotTakingEvents
        expr: logchute_notices{kind=~"disk_failing|buffer_full|too_many_files"} > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} holds senders back or refuses them ({{ $labels.kind }})"
          description: The status page says what is full. Senders without a buffer lose events.

      - alert: LogchuteLosingEvents
        expr: logchute_notices{kind=~"dropping|events_lost|damaged"} > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} loses events ({{ $labels.kind }})"
          description: The status page gives the cause and the next step.

      - alert: LogchuteBufferFilling
        expr: logchute_buffer_waiting_bytes / logchute_buffer_limit_bytes > 0.75
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The buffer of {{ $labels.output }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
          description: Restore delivery, or raise total_limit_size and reload.

      - alert: LogchuteWritesFailing
        expr: logchute_buffer_failing_files > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.output }} on {{ $labels.instance }} cannot deliver some of its events"
          description: The events wait in the buffer and are tried again. The status page gives the reason.

      - alert: LogchuteWritesHanging
        expr: logchute_notices{kind="writes_hanging"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Writes from {{ $labels.instance }} get no answer in time"
          description: The status page names the file. logchute check tests the cluster step by step.

      - alert: LogchuteDeadLetters
        expr: logchute_buffer_dead_letter_files > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.output }} on {{ $labels.instance }} has dead letters"
          description: Mend the cause, and then run the logchute buffer requeue command that the status page gives.

      - alert: LogchuteEventsOverdue
        # By default a daily slice waits 24 hours and 10 minutes. Lower this for shorter slices.
        expr: logchute_buffer_oldest_age_seconds > 26 * 3600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Events have waited {{ $value | humanizeDuration }} in {{ $labels.output }} on {{ $labels.instance }}"
          description: A file cannot be written, or a sender's clock put events into a future slice.

      - alert: LogchuteEventsNotDelivered
        expr: >-
          increase(logchute_output_set_aside_events_total[1h])
          + increase(logchute_output_diverted_events_total[1h])
          + increase(logchute_output_dropped_events_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.output }} on {{ $labels.instance }} has given up on events"
          description: They were kept as dead letters, given to the secondary output or dropped. The log says which.

      - alert: LogchuteDataLost
        expr: increase(logchute_output_losses_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "HDFS lacks data that {{ $labels.output }} on {{ $labels.instance }} had written"
          description: A file was deleted or replaced while it was being written. The log names it.

      - alert: LogchuteTailGap
        # A gap is often found at a start, where increase() of the counter would miss it.
        expr: time() - logchute_tail_file_last_gap_time_seconds < 3600
        labels: { severity: critical }
        annotations:
          summary: "A part of {{ $labels.path }} on {{ $labels.instance }} was gone before it could be read"
          description: The status page gives the cause. Keep more rotated files, and rotate by renaming.

      - alert: LogchuteTailCannotRead
        expr: logchute_tail_unreadable_files + logchute_tail_errors > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.input }} on {{ $labels.instance }} cannot read some of its files"
          description: The status page gives the reason. Their lines are lost if they are deleted first.

      - alert: LogchuteTailBehind
        # Lower this if the files are rotated away before they hold as much.
        expr: logchute_tail_lag_bytes > 100 * 1024 * 1024
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.input }} on {{ $labels.instance }} is {{ $value | humanize1024 }}B behind its files"
          description: Its output is full, a limit on its rate is too low, or the files grow faster than it parses.

      - alert: LogchuteKafkaGap
        expr: logchute_notices{kind="kafka_gap"} > 0
        labels: { severity: critical }
        annotations:
          summary: "Kafka has deleted messages before {{ $labels.instance }} could store them"
          description: The status page names the partition and the offsets. Keep the lag below the topic's retention.

      - alert: LogchuteKafkaCannotRead
        expr: logchute_kafka_failing > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.input }} on {{ $labels.instance }} cannot read Kafka"
          description: The status page gives the reason. Messages are lost if their retention ends first.

      - alert: LogchuteKafkaBehind
        # Lower this if the topic's retention holds fewer messages.
        expr: max by (input, topic) (logchute_kafka_lag_messages) > 10000000
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.input }} is {{ $value | humanize }} messages behind {{ $labels.topic }}"
          description: An output is full, or the group needs more collectors.

      - alert: LogchuteFramesRefused
        expr: increase(logchute_input_refused_frames_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.input }} on {{ $labels.instance }} keeps refusing frames"
          description: The log names the sender and the reason.

      - alert: LogchuteSendersWithoutAcks
        expr: logchute_input_senders_without_acks > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.input }} on {{ $labels.instance }} has senders that ask for no acks"
          description: What they have under way is lost if the collector dies. The status page names them, and the setting.

      - alert: LogchuteSendersSilent
        # A sender is listed for a day, so only a rise counts. Remove this if senders come and go.
        expr: logchute_input_silent_senders > logchute_input_silent_senders offset 1h
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "A sender to {{ $labels.input }} on {{ $labels.instance }} has fallen silent"
          description: The status page lists it first.

      - alert: LogchuteEventsUnmatched
        expr: increase(logchute_unmatched_events_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} discards events that no match takes"
          description: The status page names the tag. Match it, to the null output if it is not wanted.

      - alert: LogchuteAcksSlow
        expr: histogram_quantile(0.99, rate(logchute_input_ack_seconds_bucket[5m])) > 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Acks from {{ $labels.input }} on {{ $labels.instance }} take over a second"
          description: If logchute_buffer_sync_seconds is high too, the buffer's disk is too slow.

      - alert: LogchuteTableConflict
        expr: logchute_notices{kind="table_conflict"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A table does not fit the conf of {{ $labels.instance }}"
          description: Files are written, but queries miss their new partitions. The status page names the difference.

      - alert: LogchutePartitionsPending
        expr: logchute_notices{kind="metastore_failing"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot register partitions in the metastore"
          description: Files are written, but queries miss their new partitions until the metastore takes them.

      - alert: LogchuteManifestFailing
        expr: logchute_notices{kind="manifest_failing"} > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot write its manifest"
          description: Files are written, but an audit cannot vouch for them until the manifest follows.

      - alert: LogchuteReloadFailed
        expr: logchute_notices{kind="reload_failed"} > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} could not load its conf"
          description: The old conf runs on, but a restart would fail. Try logchute --dry-run.
