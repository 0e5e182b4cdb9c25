package guesttest

import (
	"crypto/ed25519"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const (
	user     = "operator1"
	password = "correct horse: $1 #ü"

	firstAddress, editedAddress = "10.0.2.50", "10.0.2.60"
	editedDNS                   = "10.0.2.53"

	greeting = `Grüße, "$HOME" 🔑`
	userData = `#cloud-config
write_files:
  - {path: /etc/greeting, content: '` + greeting + `'}
runcmd:
  - echo ran >>/var/log/runs
`
)

// seeds holds what the provider puts in a VM's drive when it creates the VM, and after an edit of its network.
type seeds struct {
	first, edited []byte
	// nodeDNS is the resolver of the VM's node.
	nodeDNS string
}

func makeSeeds(t *testing.T, key ssh.PublicKey) (made seeds) {
	synctest.Test(t, func(t *testing.T) {
		cluster, err := sim.New(sim.Options{})
		require.NoError(t, err)
		defer cluster.Close()
		stack := pt.NewStack(t, httpclient.Host{Transport: cluster.Transport()},
			map[string]string{"PROXMOX_VE_ENDPOINT": "cluster.test", "PROXMOX_VE_API_TOKEN": cluster.Token()})
		cloudInit := pt.Props{
			"hostname": "web-1", "searchDomains": []string{"example.test"}, "user": user, "password": password,
			"sshKeys": []string{string(ssh.MarshalAuthorizedKey(key))}, "upgradePackages": false, "userData": userData,
		}
		up := func(address string) []byte {
			stack.MustUp(pt.Program{"web": {Type: "virt:proxmox:Vm", Inputs: pt.Props{
				"clone": pt.Props{"name": "debian-12"}, "node": "pve1", "cloudInit": cloudInit,
				"nics": pt.Props{"net0": pt.Props{"mac": mac, "ipv4": address + "/24", "gateway4": gateway}},
			}}})
			return seedOf(t, cluster, stack.Output("web", "vmId").(int))
		}
		made.first = up(firstAddress)
		made.nodeDNS = driveDNS(t, cluster, stack.Output("web", "vmId").(int))
		cloudInit["dnsServers"] = []string{editedDNS}
		made.edited = up(editedAddress)
	})
	return made
}

func seedOf(t *testing.T, cluster *sim.Cluster, id int) []byte {
	vm, _ := cluster.VM(id)
	for _, volume := range vm.Volumes {
		if strings.Contains(volume.ID, "virt-seed-") {
			return volume.Data
		}
	}
	require.FailNow(t, "the VM has no seed", "%v", vm.Config)
	return nil
}

// driveDNS returns the first server that Proxmox's own cloud-init drive would give the VM.
func driveDNS(t *testing.T, cluster *sim.Cluster, id int) string {
	dump, err := cluster.Do("GET", fmt.Sprintf("/nodes/pve1/qemu/%d/cloudinit/dump", id), map[string]string{"type": "network"})
	require.NoError(t, err)
	server := regexp.MustCompile(`type: nameserver\s+address:\s+- '?([\d.]+)`).FindStringSubmatch(fmt.Sprint(dump))
	require.NotNil(t, server, "%s", dump)
	return server[1]
}

const (
	showAddresses = "ip -4 -o address show scope global | awk '{print $4}'"
	showInstance  = "cat /var/lib/cloud/data/instance-id /etc/ssh/ssh_host_ed25519_key.pub"
)

func TestAGuestGetsWhatWasDeclared(t *testing.T) {
	machine := newMachine(t)
	_, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	key, err := ssh.NewSignerFromKey(private)
	require.NoError(t, err)
	seeds := makeSeeds(t, key.PublicKey())

	guest := machine.boot(t, seeds.first, firstAddress)
	shell, err := guest.login(t, user, ssh.PublicKeys(key))
	require.NoError(t, err, "logging in with the key, at the declared address")
	checkGuest(t, "first boot", shell, firstAddress, seeds.nodeDNS)
	t.Run("password", func(t *testing.T) {
		_, err := guest.login(t, user, ssh.Password(password))
		assert.NoError(t, err)
		_, err = guest.login(t, user, ssh.Password("another"))
		assert.ErrorContains(t, err, "unable to authenticate")
	})
	instance := shell.run(showInstance)
	require.Contains(t, instance, "ssh-ed25519 ")
	guest.powerOff(t, shell)

	guest = machine.boot(t, seeds.edited, editedAddress)
	shell, err = guest.login(t, user, ssh.PublicKeys(key))
	require.NoError(t, err, "logging in with the key, at the edited address")
	checkGuest(t, "after an edit", shell, editedAddress, editedDNS)
	assert.Equal(t, instance, shell.run(showInstance), "the instance id and the host key")
}

func checkGuest(t *testing.T, when string, s shell, address, dns string) {
	for _, check := range []struct{ name, command, want string }{
		{"user", "id -un && sudo id -un", user + "\nroot"},
		{"host name", "hostname", "web-1"},
		{"full host name", "hostname -f", "web-1.example.test"},
		{"address", showAddresses, address + "/24"},
		{"gateway", "ip -4 route show default | awk '{print $3}'", gateway},
		{"DNS server", "awk '$1 == \"nameserver\" {print $2; exit}' /run/systemd/resolve/resolv.conf", dns},
		{"search domain", "grep ^search /etc/resolv.conf", "search example.test"},
		{"file from user data", "cat /etc/greeting", greeting},
		{"command from user data, once", "cat /var/log/runs", "ran"},
		// This also fails for what cloud-init only warns of, such as a key that its schema lacks.
		{"status", "cloud-init status --wait >/dev/null && echo clean || cloud-init status --long", "clean"},
	} {
		t.Run(when+"/"+check.name, func(t *testing.T) { assert.Equal(t, check.want, s.run(check.command)) })
	}
}
