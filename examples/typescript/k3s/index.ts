import * as pulumi from "@pulumi/pulumi";
import * as virt from "pulumi-virt";

const config = new pulumi.Config();
// pulumi config set --secret token "$(openssl rand -hex 32)"
const token = config.requireSecret("token");
const sshKeys = config.getObject<string[]>("sshKeys");
// The first three octets of a /24 on vmbr0. The gateway is .1, and the servers take .51 upwards.
const subnet = config.get("subnet") ?? "192.168.1";
const nodes = config.getObject<string[]>("nodes") ?? ["pve1", "pve2", "pve3"];
// A storage that all those nodes share, with the content types import and iso.
const sharedStorage = config.get("sharedStorage") ?? "nas1";

const debian = new virt.proxmox.Image("debian", {
  storage: sharedStorage,
  url: "https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-genericcloud-amd64.qcow2",
});

function address(index: number): string {
  return `${subnet}.${51 + index}`;
}

function userData(index: number): pulumi.Output<string> {
  const role = index === 0 ? { "cluster-init": true } : { server: `https://${address(0)}:6443` };
  // JSON is YAML, and needs no care for quoting.
  const document = pulumi.jsonStringify({
    package_update: true,
    packages: ["curl", "qemu-guest-agent"],
    write_files: [
      { path: "/etc/rancher/k3s/config.yaml", permissions: "0600", content: pulumi.jsonStringify({ token, ...role }) },
    ],
    runcmd: ["systemctl start qemu-guest-agent", "curl -sfL https://get.k3s.io | sh -s - server"],
  });
  return pulumi.interpolate`#cloud-config\n${document}\n`;
}

const servers: virt.proxmox.Vm[] = [];
for (const [index, node] of nodes.entries()) {
  const server = new virt.proxmox.Vm(
    `k3s-${index + 1}`,
    {
      node,
      cores: 2,
      memory: "4G",
      agent: true,
      disks: { scsi0: { storage: "local-lvm", size: "40G", image: debian.volume, discard: true } },
      nics: { net0: { bridge: "vmbr0", ipv4: `${address(index)}/24`, gateway4: `${subnet}.1` } },
      cloudInit: { user: "admin", sshKeys, dnsServers: [`${subnet}.1`], storage: sharedStorage, userData: userData(index) },
      // A change that needs a restart takes down one server at a time, so etcd keeps its quorum.
      restartGroup: "k3s",
      waitFor: "cloudInit",
      waitTimeout: "15m",
    },
    // etcd takes in one new member at a time.
    { dependsOn: servers.slice(-1) },
  );
  servers.push(server);
}

export const api: string = `https://${address(0)}:6443`;
export const addresses: pulumi.Output<string | undefined>[] = servers.map((server) => server.ipv4Address);
