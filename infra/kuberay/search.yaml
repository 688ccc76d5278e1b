# Searches SGDN's loss weights, four trials at a time, on a cluster of its own.
# Set the image. The Secret holds MLFLOW_TRACKING_URI and any AWS_* variables:
#   kubectl create secret generic raydehaze-env --from-env-file=.env
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raydehaze-search
spec:
  # KubeRay would retry a mistake in the command too, so raise this only once the command works.
  # A retry, or applying this file again, resumes, because run.name and run.storage are fixed.
  backoffLimit: 0
  entrypoint: >-
    raydehaze tune sgdn-losses data.uri=s3://my-bucket/pairs
    run.storage=s3://my-bucket/raydehaze run.name=losses-1
    cluster.device=cuda search.trials=40 search.concurrency=4
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "90"  # For a last checkpoint.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # Drivers only. Keep this pod off spot nodes.
      template:
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 100
          containers:
            - name: head
              image: raydehaze:0.1.0
              envFrom: [{secretRef: {name: raydehaze-env}}]
              # A node may be out of reach for a minute.
              env: [{name: RAY_health_check_failure_threshold, value: "20"}]
              # KubeRay deletes the pods as soon as it has told a job to stop.
              lifecycle: &last-checkpoint
                preStop:
                  exec:
                    command:
                      - sh
                      - -c
                      - while pgrep -f '^ray::(RayTrainWorker|DehazingTrial)|raydehaze(.cli.job)? (train|tune|run) '; do sleep 1; done
              resources:
                requests: {cpu: "2", memory: 12Gi}
                limits: {cpu: "4", memory: 12Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            terminationGracePeriodSeconds: 100
            tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
            containers:
              - name: worker
                image: raydehaze:0.1.0
                envFrom: [{secretRef: {name: raydehaze-env}}]
                lifecycle: *last-checkpoint
                resources:
                  requests: {cpu: "6", memory: 24Gi, nvidia.com/gpu: 1}
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: 1}
