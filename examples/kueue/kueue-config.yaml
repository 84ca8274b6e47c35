# Add this to Kueue's own configuration. It admits no claim of a class that is not mapped to a quota.
resources:
  deviceClassMappings:
    - name: example.com/gpu
      deviceClassNames: [gpu.example.com]
