"""moto's server on loopback, behind a layer for what it lacks: activities, stock-outs, lag, and refusals."""

import io
import logging
import os
import threading
from collections import defaultdict
from contextlib import ExitStack
from datetime import UTC, datetime
from unittest import mock
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

REGION, ZONE = "us-east-1", "us-east-1a"
TEMPLATE = "k8s.io/cluster-autoscaler/node-template/"
NO_CAPACITY = (
    "We currently do not have sufficient p5.48xlarge capacity in the Availability Zone you requested."
)
WRITES = ("SetDesiredCapacity", "TerminateInstanceInAutoScalingGroup")
_STATUSES = {"AccessDenied": 403, "Throttling": 400, "ValidationError": 400, "InternalFailure": 500}


def _xml(value):
    if isinstance(value, list):
        return "".join(f"<member>{_xml(item)}</member>" for item in value)
    if isinstance(value, dict):
        return "".join(f"<{key}>{_xml(item)}</{key}>" for key, item in value.items())
    return escape(str(value))


class Emulator(ExitStack):
    """While it runs, the SDK's environment variables lead here, also in child processes."""

    def __enter__(self):
        self.enter_context(mock.patch.dict(os.environ, MOTO_EC2_LOAD_DEFAULT_AMIS="false"))
        # Imported here, since that takes seconds.
        import boto3
        from moto.autoscaling.models import autoscaling_backends
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._moto, self._lock = DomainDispatcherApplication(create_backend_app), threading.RLock()
        self._backend = autoscaling_backends[DEFAULT_ACCOUNT_ID][REGION]
        self.reset()
        server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)
        os.environ.update(AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.port}", AWS_REGION=REGION)
        session = boto3.Session(region_name=REGION)
        self.scaling, self.ec2, self.eks = map(session.client, ("autoscaling", "ec2", "eks"))
        return self

    def reset(self):
        self._backend.autoscaling_groups.clear()
        self.calls = []  # each is its action and its parameters
        self.errors = defaultdict(list)  # by action: codes for its next calls
        self.denied, self.sold_out = set(), {}  # actions; by group, why its launches fail
        self.answers = {}  # by action: the result, for what moto has not implemented
        self.lagging, self._replies = False, {}
        self._activities = defaultdict(list)

    def template(self, name, instance_type="p5.48xlarge", **data):
        data = {
            "ImageId": "ami-12345678",
            **({"InstanceType": instance_type} if instance_type else {}),
            **data,
        }
        made = self.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
        return {"LaunchTemplateId": made["LaunchTemplate"]["LaunchTemplateId"]}

    def group(self, name, instance_type="p5.48xlarge", *, size=0, tags=None, **fields):
        if not fields.keys() & {"LaunchTemplate", "LaunchConfigurationName", "MixedInstancesPolicy"}:
            fields["LaunchTemplate"] = self.template(f"{name}-{os.urandom(4).hex()}", instance_type)
        tags = {"k8s.io/cluster-autoscaler/enabled": "true"} | (tags or {})
        self.scaling.create_auto_scaling_group(
            **{"MinSize": 0, "MaxSize": 4, "AvailabilityZones": [ZONE], **fields},
            AutoScalingGroupName=name,
            DesiredCapacity=size,
            Tags=[{"Key": key, "Value": value} for key, value in tags.items() if value is not None],
        )

    def state(self, name):
        """moto's own object, whose fields a test may set."""
        return self._backend.autoscaling_groups[name]

    def instances(self, name):
        with self._lock:
            return sorted(each.instance_id for each in self.state(name).instance_states)

    def sent(self, *actions):
        return [params for action, params in self.calls if action in actions]

    def _serve(self, environ, start_response):
        body = environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        environ["wsgi.input"], params = io.BytesIO(body), dict(parse_qsl(body.decode()))
        action = params.get("Action") or (
            "DescribeNodegroup" if "/node-groups/" in environ["PATH_INFO"] else ""
        )
        with self._lock:
            self.calls.append((action, params))
            status, headers, reply = self._answer(action, params) or self._ask_moto(action, body, environ)
        start_response(status, headers)
        return [reply]

    def _ask_moto(self, action, body, environ):
        if self.lagging and action == "DescribeAutoScalingGroups" and body in self._replies:
            return self._replies[body]
        head = []
        reply = b"".join(self._moto(environ, lambda *status_and_headers: head.extend(status_and_headers)))
        self._replies[body] = (*head[:2], reply)
        return self._replies[body]

    def _answer(self, action, params):
        name = params.get("AutoScalingGroupName")
        if action in self.denied or self.errors[action]:
            return _error(action, "AccessDenied" if action in self.denied else self.errors[action].pop(0))
        if action in self.answers:
            return _result(action, self.answers[action])
        if action == "DescribeScalingActivities":
            return _result(action, {"Activities": self._activities[name][::-1]})
        if action == "SetDesiredCapacity" and name in self.sold_out:
            size = int(params["DesiredCapacity"])
            if size > len(self.instances(name)):
                self.state(name).desired_capacity = size
                self._fail_launch(name)
                return _result(action, {})
        return None

    def _fail_launch(self, name):
        why = self.sold_out[name]
        activity = {
            "Description": f"Launching a new EC2 instance.  Status Reason: {why}",
            "StatusMessage": why,
        }
        self._activities[name].append(
            activity | {"StatusCode": "Failed", "StartTime": datetime.now(UTC).isoformat()}
        )


def _result(action, result):
    # EC2 has no wrapper around its results.
    inner = result if "instanceTypeSet" in result or "imagesSet" in result else {f"{action}Result": result}
    return "200 OK", [], _xml({f"{action}Response": inner}).encode()


def _error(action, code):
    status = f"{_STATUSES[code]} Error"
    if action == "DescribeNodegroup":
        return status, [("x-amzn-ErrorType", f"{code}Exception")], b'{"message": "the test says so"}'
    error = {"Error": {"Code": code, "Message": "the test says so"}}
    is_ec2 = action in ("DescribeLaunchTemplateVersions", "DescribeInstanceTypes")
    return status, [], _xml({"Response": {"Errors": error}} if is_ec2 else {"ErrorResponse": error}).encode()
