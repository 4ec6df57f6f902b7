# Viewers, allocators and HTTP clients come here. A worker is asked only which arm a unit has.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: betastream-dashboard
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/component: dashboard }
  template:
    metadata:
      labels: { app.kubernetes.io/component: dashboard }
    spec:
      containers:
        - name: betastream
          args: [serve]
          resources:
            requests: { cpu: 100m, memory: 384Mi }
            limits: { cpu: "1", memory: 1Gi }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: betastream-dashboard
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/component: dashboard }
---
apiVersion: v1
kind: Service
metadata:
  name: betastream
spec:
  selector: { app.kubernetes.io/component: dashboard }
  ports:
    - { name: http, port: 8040, targetPort: http }
