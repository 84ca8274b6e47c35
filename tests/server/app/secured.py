"""A server with TLS on every listener, all from one certificate."""

import socket
import ssl

from taintwise_protos.autoscaler.externalgrpc_pb2_grpc import CloudProviderStub
from tests.server.app.authority import Authority
from tests.server.app.observed import ObservedServer
from tests.support.programs import free_port


class SecuredServer(ObservedServer):
    def __init__(self, directory, *flags, **options):
        self.authority = authority = Authority(directory)
        self.pair, self.client = authority.issue("server"), authority.issue("client")
        self.client_ca = directory / "clients.crt"
        self.client_ca.write_bytes(authority.path.read_bytes())
        self.ports = {"expander": free_port(), "engine": free_port()}
        tls = [
            *(f"--{name}-listen=127.0.0.1:{port}" for name, port in self.ports.items()),
            *(f"--{prefix}cert={self.pair[0]}" for prefix in ("", "view-", "expander-", "engine-")),
            *(f"--{prefix}key={self.pair[1]}" for prefix in ("", "view-", "expander-", "engine-")),
            *(f"--{prefix}client-ca={self.client_ca}" for prefix in ("", "engine-")),
            *(f"--autoscaler-cert={self.client[0]}", f"--autoscaler-key={self.client[1]}"),
        ]
        super().__init__(directory, *tls, *flags, **options)
        self.ports |= {"main": self.port, "view": self.view_port}
        self.channel.close()
        self.channel = authority.channel(self.address, self.client)
        self.stub = CloudProviderStub(self.channel)

    def presented(self):
        """The certificates that a new connection to each listener gets, as PEM."""
        context = ssl.create_default_context(cafile=self.authority.path)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.load_cert_chain(*self.client)
        context.set_alpn_protocols(["h2", "http/1.1"])
        shown = set()
        for port in self.ports.values():
            plain = socket.create_connection(("127.0.0.1", port), timeout=60)
            with context.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
                shown.add(ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True)))
        return shown
