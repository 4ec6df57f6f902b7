global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: betastream
    static_configs:
      - targets: [worker-1:8040, worker-2:8040]
