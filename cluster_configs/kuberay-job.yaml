# One job on a cluster of its own, on KubeRay 1.7. Replace each YOUR_... first. A retry resumes.
# docs/cluster.md has the steps. This has been validated, and never applied.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: lc-ray-discover
spec:
  entrypoint: python /opt/lc-ray/jobs/discover.py s3://YOUR_BUCKET/news.txt.gz -o s3://YOUR_BUCKET/runs/bert
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 60
  backoffLimit: 2
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      serviceType: ClusterIP  # the dashboard is reached by `kubectl port-forward`
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 1000}
          containers:
            - name: ray-head
              image: YOUR_REGISTRY/lc-ray:cpu
              env:  # what the autoscaler may add: keep it in step with the group below
                - {name: LC_RAY_NODES, value: "nodes=8,cpus=6,gpus=1"}
              envFrom:
                - secretRef: {name: lc-ray-credentials, optional: true}
              resources:
                requests: {cpu: "4", memory: 24Gi}
                limits: {memory: 24Gi}
              volumeMounts:
                - {name: google, mountPath: /var/secrets/google, readOnly: true}
          volumes:  # Google's key is a file, so every pod mounts it
            - {name: google, secret: {secretName: lc-ray-google, optional: true}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            securityContext: {runAsNonRoot: true, runAsUser: 1000}
            # For spot machines, add your provider's label, such as cloud.google.com/gke-spot: "true".
            nodeSelector: {}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: YOUR_REGISTRY/lc-ray:cuda
                resources:
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: 1}
                envFrom:
                  - secretRef: {name: lc-ray-credentials, optional: true}
                volumeMounts:
                  - {name: google, mountPath: /var/secrets/google, readOnly: true}
            volumes:  # Google's key is a file, so every pod mounts it
              - {name: google, secret: {secretName: lc-ray-google, optional: true}}
