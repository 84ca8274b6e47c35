"""The `aws` back end: EC2 Auto Scaling groups. Only `api.py` imports the SDK."""
