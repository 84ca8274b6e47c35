# Only our own API is linted. The other files keep the names of the autoscaler and of Kubernetes.
version: v2
modules:
  - path: taintwise_protos
    includes: [taintwise_protos/taintwise]
lint:
  use: [STANDARD, COMMENT_SERVICE, COMMENT_RPC, COMMENT_MESSAGE, COMMENT_ENUM, COMMENT_FIELD]
  service_suffix: Engine
breaking:
  use: [FILE]
