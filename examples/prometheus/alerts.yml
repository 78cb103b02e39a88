groups:
  - name: posedemo
    rules:
      - alert: PosedemoDown
        expr: up{job="posedemo"} == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: PosedemoNoFrames
        expr: posedemo_healthy == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} runs, but no frames come. Is the camera plugged in?"
      - alert: PosedemoHot
        expr: posedemo_temperature_celsius > 80
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value }} °C. Cool it, or set max-fps."
      - alert: PosedemoOutputStopped
        expr: posedemo_output_stopped == 1
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} is not writing its {{ $labels.output }}. Its page says why."
