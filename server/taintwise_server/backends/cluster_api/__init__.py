"""Scales the MachineDeployments and MachineSets of Cluster API."""
