apiVersion: apps/v1
kind: Deployment
metadata:
  name: betastream-worker
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/component: worker }
    spec:
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/component: worker }
      containers:
        - name: betastream
          args: [run, --config, /etc/betastream/betastream.toml]
          resources:
            # The memory limit is also the worker's budget.
            requests: { cpu: "1", memory: 2Gi, ephemeral-storage: 20Gi }
            limits: { cpu: "2", memory: 2Gi }
          volumeMounts:
            # With no subPath, which would never see an edit.
            - { name: definitions, mountPath: /etc/betastream, readOnly: true }
            - { name: units, mountPath: /var/lib/betastream }
      volumes:
        - { name: definitions, configMap: { name: betastream-definitions } }
        # For units that do not fit in memory. Past a sizeLimit the pod would be evicted, and not wait for room.
        - { name: units, emptyDir: {} }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: betastream-worker
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/component: worker }
