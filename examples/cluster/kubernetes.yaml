# Workers on Kubernetes. docs/cluster-workers.md says how to make the image and the Secret.
apiVersion: v1
kind: Namespace
metadata:
  name: trialrun
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: trialrun
spec:
  replicas: 4
  selector:
    matchLabels:
      app: trialrun-worker
  template:
    metadata:
      labels:
        app: trialrun-worker
    spec:
      # Longer than your longest trial, with its judge.
      terminationGracePeriodSeconds: 3600
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: worker
          image: registry.example.com/trialrun:0.1.0
          # With no shell between, so that SIGTERM reaches it. Its name is the pod's.
          command: [trialrun, worker]
          env:
            - { name: TRIALRUN_CLUSTER, value: "temporal.example.com:7233" }
            - { name: TRIALRUN_BUCKET, value: "s3://example-bucket/trialrun" }
            - { name: TRIALRUN_CACHE, value: /cache }
            - { name: AWS_REGION, value: us-east-1 }
          envFrom:
            - secretRef:
                name: worker-keys
          # For namespaces, a /proc for each sandbox, and cgroups.
          securityContext:
            privileged: true
          # The worker takes as many trials as these limits have room for.
          resources:
            requests: { cpu: "8", memory: 32Gi, ephemeral-storage: 100Gi }
            limits: { cpu: "8", memory: 32Gi }
          # Sandboxes cannot be made on the container's own overlay filesystem.
          volumeMounts:
            - { name: cache, mountPath: /cache }
      volumes:
        - name: cache
          emptyDir: {}
