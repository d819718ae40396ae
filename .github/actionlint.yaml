self-hosted-runner:
  labels: [esp32s3]
