# promtool test rules config/alerts_test.yml
# In each test, the host "calm" comes close to the alert and must not raise it.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: no uplink
    interval: 1m
    input_series:
      - { series: 'netselectd_online{instance="van"}', values: 1 0 0 0 }
      - { series: 'netselectd_online{instance="calm"}', values: 1 1 0 1 }
    alert_rule_test:
      - alertname: NetselectdNoUplink
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: van, severity: critical }
            exp_annotations: { summary: van has no working uplink. }

  - name: on a metered link, after the free one has vanished
    interval: 1m
    input_series:
      - { series: 'netselectd_link_active{instance="van",device="wlan0"}', values: 1x4 stale }
      - { series: 'netselectd_link_metered{instance="van",device="wlan0"}', values: 0x4 stale }
      - { series: 'netselectd_link_active{instance="van",device="wwan0"}', values: 0x4 1x20 }
      - { series: 'netselectd_link_metered{instance="van",device="wwan0"}', values: 1x25 }
      - { series: 'netselectd_link_active{instance="calm",device="wwan0"}', values: 1x25 }
      - { series: 'netselectd_link_metered{instance="calm",device="wwan0"}', values: 1x25 }
    alert_rule_test:
      - { alertname: NetselectdOnMeteredLink, eval_time: 14m, exp_alerts: [] }
      - alertname: NetselectdOnMeteredLink
        eval_time: 20m
        exp_alerts:
          - exp_labels: { instance: van, device: wwan0, severity: warning }
            exp_annotations: { summary: van is on the metered link wwan0. }

  - name: near the cap
    interval: 1m
    input_series:
      - { series: 'netselectd_link_used_bytes{instance="van",device="wwan0"}', values: 4.5e9 }
      - { series: 'netselectd_link_cap_bytes{instance="van",device="wwan0"}', values: 5e9 }
      - { series: 'netselectd_link_used_bytes{instance="calm",device="wwan0"}', values: 3.9e9 }
      - { series: 'netselectd_link_cap_bytes{instance="calm",device="wwan0"}', values: 5e9 }
      - { series: 'netselectd_link_used_bytes{instance="calm",device="eth0"}', values: 9e12 }
    alert_rule_test:
      - alertname: NetselectdNearCap
        eval_time: 1m
        exp_alerts:
          - exp_labels: { instance: van, device: wwan0, severity: warning }
            exp_annotations: { summary: wwan0 has used 90% of its monthly cap. }

  - name: flapping
    interval: 1m
    input_series:
      - series: 'netselectd_handoffs_total{instance="van",from="a",to="b",reason="failure"}'
        values: 0+1x30
      - series: 'netselectd_handoffs_total{instance="van",from="b",to="a",reason="shortfall"}'
        values: 0+1x30
      - series: 'netselectd_handoffs_total{instance="calm",from="a",to="b",reason="failure"}'
        values: 0+1x30
      - series: 'netselectd_handoffs_total{instance="calm",from="b",to="a",reason="pinned"}'
        values: 0+1x30
    alert_rule_test:
      - alertname: NetselectdFlapping
        eval_time: 25m
        exp_alerts:
          - exp_labels: { instance: van, severity: warning }
            exp_annotations: { summary: van has switched links over 20 times in 15 minutes. }

  - name: high regret
    interval: 1m
    input_series:
      - { series: 'netselectd_regret_seconds_total{instance="van",kind="throughput"}', values: 0+12x90 }
      - { series: 'netselectd_regret_seconds_total{instance="van",kind="handoff"}', values: 0+6x90 }
      - { series: 'netselectd_regret_seconds_total{instance="calm",kind="throughput"}', values: 0+12x90 }
    alert_rule_test:
      - alertname: NetselectdHighRegret
        eval_time: 80m
        exp_alerts:
          - exp_labels: { instance: van, severity: warning }
            exp_annotations: { summary: van forgoes 30% of its best link's capacity. }
