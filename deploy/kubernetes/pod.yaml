# What the worker's and the dashboard's pods have in common.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: each
spec:
  template:
    metadata:
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8040" }
    spec:
      # A Service would inject variables that begin with BETASTREAM_, as our options do.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: betastream
          image: betastream
          envFrom:
            - configMapRef: { name: betastream-settings }
            # BETASTREAM_HTTP_TOKEN for results, BETASTREAM_HTTP_CLIENT_TOKEN for assigning, and Kafka's
            # credentials. Without its token, each kind of route is closed.
            - secretRef: { name: betastream, optional: true }
          ports:
            - { name: http, containerPort: 8040 }
          startupProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /livez, port: http }
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: tmp, emptyDir: { sizeLimit: 128Mi } }
