"""The parts of the Kubernetes protobuf encoding that taintwise reads or writes."""
