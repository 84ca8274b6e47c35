drain:
  protectNodes: true
  rules:
    - name: no-checkpoint
      selector: {matchLabels: {example.com/checkpoint: none}}
      outcome: BLOCK_DRAIN
      before: SafeToEvict
      message: it cannot resume from a checkpoint
    - name: scratch
      cel: pod.metadata.namespace == "scratch" && pod.spec.resourceClaims.size() == 0
      outcome: DRAIN_OK
      before: Replicated
