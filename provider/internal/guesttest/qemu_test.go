package guesttest

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
)

const (
	// bootTimeout allows for software emulation on a busy machine.
	bootTimeout = 20 * time.Minute
	// answerTimeout is for one login and its command, or for a shutdown.
	answerTimeout = 3 * time.Minute

	// mac is that of the guest's NIC, and gateway is QEMU's own address on its network, 10.0.2.0/24.
	mac     = "BC:24:11:00:00:01"
	gateway = "10.0.2.2"
)

// kernelArguments do without an initramfs. So they load the drivers of the CD drive, which must be
// there when systemd starts: cloud-init turns itself off if it sees no seed then.
const kernelArguments = `root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests ` +
	`no_timer_check systemd.show_status=1 systemd.default_timeout_start_sec=600 init=/bin/sh -- -c "/sbin/modprobe -a sr_mod ata_piix; exec /sbin/init"`

// A machine is a guest's disk, which lasts from one boot to the next.
type machine struct{ kernel, disk string }

func newMachine(t *testing.T) machine {
	image := os.Getenv("VIRT_TEST_GUEST")
	if image == "" {
		t.Skip("it boots a guest in an emulator; run `make test-guest`")
	}
	m := machine{kernel: filepath.Join(image, "vmlinuz"), disk: filepath.Join(t.TempDir(), "disk.qcow2")}
	out, err := exec.Command("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", filepath.Join(image, "disk.img"), m.disk).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return m
}

// A guest is one boot of a machine.
type guest struct {
	// endpoint is on loopback, and leads to the SSH port at the address that the guest should have.
	endpoint string
	// console is the file of the serial console and of QEMU's own errors.
	console string
	exited  chan struct{}
}

// boot starts the machine with a seed in its CD drive, and returns when cloud-init has finished.
func (m machine) boot(t *testing.T, seed []byte, address string) *guest {
	dir := t.TempDir()
	iso := filepath.Join(dir, "seed.iso")
	require.NoError(t, os.WriteFile(iso, seed, 0o600))
	g := &guest{endpoint: freeEndpoint(t), console: filepath.Join(dir, "console"), exited: make(chan struct{})}
	console, err := os.Create(g.console)
	require.NoError(t, err)
	defer func() { _ = console.Close() }()

	qemu := exec.CommandContext(t.Context(), "qemu-system-x86_64",
		"-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot", "-accel", "tcg", "-m", "768",
		"-kernel", m.kernel, "-append", kernelArguments,
		"-drive", "if=none,id=root,format=qcow2,cache=unsafe,file="+m.disk, "-device", "nvme,drive=root,serial=root",
		"-drive", "if=ide,index=2,media=cdrom,format=raw,file="+iso, "-device", "virtio-rng-pci",
		// With restrict=on the guest reaches neither this machine nor anything beyond it.
		"-netdev", fmt.Sprintf("user,id=net0,restrict=on,ipv6=off,hostfwd=tcp:%s-%s:22", g.endpoint, address),
		"-device", "virtio-net-pci,netdev=net0,romfile=,mac="+mac)
	qemu.Stdout, qemu.Stderr = console, console
	require.NoError(t, qemu.Start())
	go func() {
		_ = qemu.Wait() // The console says why it ended.
		close(g.exited)
	}()
	t.Cleanup(func() {
		<-g.exited
		if t.Failed() {
			t.Logf("the guest's console:\n%s", g.printed())
		}
	})
	g.waitForCloudInit(t)
	return g
}

func freeEndpoint(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}

func (g *guest) printed() string {
	text, _ := os.ReadFile(g.console)
	return string(text)
}

var finished = regexp.MustCompile(`Cloud-init v\. \S+ finished at .*`)

func (g *guest) waitForCloudInit(t *testing.T) {
	deadline := time.After(bootTimeout)
	for !finished.MatchString(g.printed()) {
		select {
		case <-g.exited:
			t.Fatal("QEMU ended before cloud-init had finished")
		case <-deadline:
			t.Fatalf("cloud-init did not finish within %s", bootTimeout)
		case <-time.After(time.Second):
		}
	}
	t.Log(finished.FindString(g.printed()))
}

// A shell runs commands in a guest.
type shell struct {
	client     *ssh.Client
	connection net.Conn
}

func (g *guest) login(t *testing.T, user string, auth ssh.AuthMethod) (shell, error) {
	connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", g.endpoint)
	if err != nil {
		return shell{}, err
	}
	context.AfterFunc(t.Context(), func() { _ = connection.Close() })
	_ = connection.SetDeadline(time.Now().Add(answerTimeout))
	// The guest has just made its host key, and only QEMU listens at the endpoint.
	config := &ssh.ClientConfig{User: user, Auth: []ssh.AuthMethod{auth}, HostKeyCallback: ssh.InsecureIgnoreHostKey()}
	session, channels, requests, err := ssh.NewClientConn(connection, g.endpoint, config)
	if err != nil {
		return shell{}, err
	}
	return shell{ssh.NewClient(session, channels, requests), connection}, nil
}

// run returns what a command prints, followed by its error if it fails.
func (s shell) run(command string) string {
	_ = s.connection.SetDeadline(time.Now().Add(answerTimeout))
	session, err := s.client.NewSession()
	if err != nil {
		return err.Error()
	}
	defer func() { _ = session.Close() }()
	out, err := session.CombinedOutput(command)
	if err != nil {
		return fmt.Sprintf("%s(%v)", out, err)
	}
	return strings.TrimSpace(string(out))
}

func (g *guest) powerOff(t *testing.T, s shell) {
	said := s.run("sudo systemctl poweroff --force")
	select {
	case <-g.exited:
	case <-time.After(answerTimeout):
		t.Fatalf("the guest did not power off: %s", said)
	}
}
