apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources: [worker.yaml, dashboard.yaml]

patches:
  - { path: pod.yaml, target: { kind: Deployment } }

labels:
  - pairs: { app.kubernetes.io/name: betastream }
    includeSelectors: true

images:
  - { name: betastream, newTag: 0.2.0 }

configMapGenerator:
  - name: betastream-settings
    literals:
      - BETASTREAM_BROKERS=kafka:9092
      - BETASTREAM_HTTP=0.0.0.0:8040
  - name: betastream-definitions
    files: [betastream.toml]
    # Workers pick up an edit by themselves. A new name would restart them.
    options: { disableNameSuffixHash: true }
