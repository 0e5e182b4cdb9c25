package opennebulasim

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestMergeIsAReplaceBeforeItExisted(t *testing.T) {
	for version, kept := range map[string]bool{"6.0": false, "6.2": true} {
		inWorld(t, Options{Version: version}, func(w world) {
			id := w.running("")
			w.settled("vm.updateconf", id, "CONTEXT=[A=1]", 1)
			require.Equal(w.t, kept, w.vm(id).Sections["GRAPHICS"] != nil)
			require.Equal(w.t, kept, w.vm(id).Context["ETH0_IP"] != "")
		})
	}
}

func TestGuestKeepsTheOldContextWhenTheSwapIsSkippedOrFails(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		id := w.running("CONTEXT=[A=1,USER_DATA=old]")
		w.settled("vm.updateconf", id, "CONTEXT=[A=1]", 0)
		w.FailNext(StepUpdateContext, "")
		w.settled("vm.updateconf", id, "CONTEXT=[A=2]", 1)
		require.Equal(w.t, map[string]string{"A": "2", "DISK_ID": "1", "TARGET": "hda"}, w.vm(id).Context)
		require.Equal(w.t, map[string]string{"A": "1", "DISK_ID": "1", "TARGET": "hda", "USER_DATA": "old"}, w.vm(id).GuestContext)
		w.settled("vm.updateconf", id, "CONTEXT=[A=3]", 1)
		require.Equal(w.t, w.vm(id).Context, w.vm(id).GuestContext)
	})
}

func TestPasswordIsEncryptedYetQuotedInErrors(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		id := w.running("CONTEXT=[PASSWORD=hunter2]")
		require.NotContains(w.t, w.read("vm.info", id), "hunter2")
		require.Contains(w.t, w.read("vm.info", id, true), "hunter2")
		w.refuses("PASSWORD=hunter2", "vm.updateconf", id, "CONTEXT=[PASSWORD=hunter2,V=5$]", 1)
	})
}

func TestTextThatIsSilentlyChangedOrDropped(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		id := w.running(`<T><A>kept</A><GRAPHICS><TYPE>VNC</TYPE><PASSWD>0123456789</PASSWD></GRAPHICS>` +
			`<CONTEXT><CUT>a@^_^@b</CUT><LINES>a&#13;&#10;b</LINES><IP>$NIC[IP, NETWORK="private"]</IP></CONTEXT></T>`)
		w.do("vm.update", id, "<T><A>"+strings.Repeat("x", 12<<20)+"</A></T>", 1)
		w.do("vm.updateconf", id, "<T><CONTEXT><CUT>]]&gt;</CUT></CONTEXT></T>", 1)
		v := w.vm(id)
		require.Equal(w.t, []string{"kept", "01234567", "a", "a\nb", "10.0.0.10"},
			[]string{v.UserTemplate["A"], v.Sections["GRAPHICS"]["PASSWD"], v.Context["CUT"], v.Context["LINES"], v.Context["IP"]})
	})
}

func TestUpdateconfRefusals(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		id := w.running("OS=[BOOT=disk0]")
		w.refuses("Unable to update ETH0_IP", "vm.updateconf", id, "CONTEXT=[ETH0_IP=10.0.0.99]", 1)
		w.settled("vm.detach", id, 0)
		w.refuses("Device with DISK_ID 0 not found", "vm.updateconf", id, "CONTEXT=[A=1]", 1)
	})
}

func TestHotResizeNeedsHeadroomAndANewEnoughServer(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		id := w.running("MEMORY_MAX=2048")
		w.settled("vm.resize", id, "MEMORY=2048")
		w.settled("vm.resize", id, "MEMORY=4096")
		require.Equal(w.t, 2048, w.vm(id).MemoryMiB)
		require.Contains(w.t, w.vm(id).UserTemplate["ERROR"], "RESIZE: cannot set memory")
	})
	inWorld(t, Options{Version: "5.12"}, func(w world) {
		w.refuses("Cannot resize a VM in state RUNNING", "vm.resize", w.running(""), "MEMORY=512")
	})
}

func TestSecurityGroupsChangeInPlaceOnlyThroughTheirOwnCalls(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		id := w.running(`NIC=[NETWORK_ID=0,SECURITY_GROUPS="100"]`)
		w.settled("vm.updatenic", id, 0, `NIC=[SECURITY_GROUPS="101",INBOUND_AVG_BW=5]`, 1)
		require.Equal(w.t, []int{0, 100}, w.vm(id).NICs[0].SecurityGroups)
		require.Equal(w.t, "5", w.vm(id).NICs[0].Attributes["INBOUND_AVG_BW"])
		w.do("vm.attachsg", id, 0, 101)
		w.do("vm.detachsg", id, 0, 100)
		w.refuses("already in NIC", "vm.attachsg", id, 0, 101)
		require.Equal(w.t, []int{0, 101}, w.vm(id).NICs[0].SecurityGroups)
	})
	inWorld(t, Options{Version: "6.2"}, func(w world) { w.refuses("not defined", "vm.attachsg", 0, 0, 100) })
}

func TestReattachedNICGetsAnotherAddressUnlessItAsks(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		id := w.running("")
		w.refuses("Cannot get IP/MAC lease", "vm.attachnic", id, "NIC=[NETWORK_ID=0,IP=10.0.0.10]")
		w.settled("vm.detachnic", id, 0)
		require.NotContains(w.t, w.vm(id).Context, "ETH0_IP")
		w.settled("vm.attachnic", id, "NIC=[NETWORK_ID=0]")
		w.settled("vm.attachnic", id, "NIC=[NETWORK_ID=0,IP=10.0.0.10]")
		w.FailNext(StepAttachNIC, "")
		w.settled("vm.attachnic", id, "NIC=[NETWORK_ID=0]")
		require.Equal(w.t, map[string]int{"private/10.0.0.10": id, "private/10.0.0.11": id}, w.Inventory().Leases)
		require.Equal(w.t, "10.0.0.11", w.vm(id).GuestContext["ETH0_IP"])
	})
}

func TestOrdinaryUsersSeeAndDoLess(t *testing.T) {
	inWorld(t, Options{}, func(w world) {
		uid, err := w.AddUser(User{Name: "user", Password: "pass:word"})
		require.NoError(w.t, err)
		as := func(method string, params ...any) string {
			result, err := w.CallAs("user:pass:word", "one."+method, params...)
			if err != nil {
				return err.Error()
			}
			text, _ := result.(string)
			return text
		}
		id := w.running("")
		require.Equal(w.t, "<VM_POOL></VM_POOL>", as("vmpool.info", -2, -1, -1, -1))
		require.NotContains(w.t, as("userpool.info"), "serveradmin")
		require.Contains(w.t, as("vm.allocate", "CPU=1\nMEMORY=64\nDISK=[IMAGE=debian-12]"), "does not own an image")
		require.Empty(w.t, as("template.instantiate", 0, "theirs"))

		w.do("vm.chown", id, uid, -1)
		require.Empty(w.t, as("vm.chmod", id, -1, -1, -1, 1, -1, -1, -1, -1, -1))
		require.Contains(w.t, as("vm.chmod", id, -1, -1, 1, -1, -1, -1, -1, -1, -1), "Not authorized to perform ADMIN")
		require.Contains(w.t, as("vm.migrate", id, 1, true), "Not authorized to perform ADMIN")
	})
}
