apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: octane
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  protocolVersions: [v2, grpc-v2]
  supportedModelFormats:
    - {name: octane, version: "1", autoSelect: true}
    - {name: onnx, version: "1"}
  containers:
    - name: kserve-container
      image: octane # built from deploy/Dockerfile, under the name that your registry gives it
      args: [serve, /mnt/models, "--http=:8080", "--grpc=:9000"]
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: resnet
spec:
  predictor:
    minReplicas: 1
    maxReplicas: 8
    model:
      runtime: octane
      modelFormat: {name: octane}
      protocolVersion: v2
      storageUri: pvc://models/ # holds resnet/1/model.engine
      resources:
        limits: {cpu: "8", memory: 4Gi, nvidia.com/gpu: 1}
