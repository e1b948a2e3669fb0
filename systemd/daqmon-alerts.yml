# Example Prometheus rules, for a scrape job named daqmon.
groups:
  - name: daqmon
    rules:
      - alert: BreakerFailedToOperate
        expr: daqmon_no_movement == 1 unless on (instance) daqmon_simulated == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.breaker }} did not move when it was commanded to"
      - alert: BreakerFault
        expr: daqmon_breaker_alarms > 0 unless on (instance) daqmon_simulated == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.breaker }} operated abnormally, and nobody has acknowledged it"
      - alert: BreakerDefective
        expr: daqmon_condition == 2 unless on (instance) daqmon_simulated == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.breaker }} is defective, and no repair has been recorded"
      - alert: BreakerUrgentWarning
        expr: daqmon_urgent_warning == 1 unless on (instance) daqmon_simulated == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.breaker }} has a warning that cannot wait until morning"
      - alert: BreakerConditionUnknown
        expr: daqmon_condition == 3 and daqmon_last_verdict > 0 and daqmon_model_active == 1 and daqmon_maintenance == 0 unless on (instance) daqmon_simulated == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The last operation of {{ $labels.breaker }} could not be judged"
      - alert: BreakerDrifting
        expr: daqmon_trend_warning == 1 unless on (instance) daqmon_simulated == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.breaker }} is drifting toward a boundary"
      - alert: BreakerWarning
        expr: daqmon_breaker_warning > daqmon_trend_warning unless on (instance) daqmon_simulated == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.breaker }} has a warning that nobody has acknowledged"
      - alert: BreakerNotificationsFailing
        expr: daqmon_notifications_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Notifications of {{ $labels.breaker }} do not reach destination {{ $labels.destination }}"
      - alert: BreakerMonitorFailed
        expr: daqmon_monitor_failed == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The monitor of {{ $labels.breaker }} cannot be relied on"
      - alert: BreakerMonitorUnreachable
        expr: up{job="daqmon"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The breaker monitor at {{ $labels.instance }} does not answer"
      - alert: BreakerMonitorWarning
        expr: daqmon_monitor_warning == 1 and daqmon_maintenance == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The monitor of {{ $labels.breaker }} has an open warning, or a sensor with no approved model"
