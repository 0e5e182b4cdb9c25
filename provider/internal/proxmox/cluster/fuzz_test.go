package cluster

import (
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

func FuzzPropertyStringsSurviveARewrite(f *testing.F) {
	keys := []string{"scsi0", "net0", "smbios1", "agent", "boot", "startup", "cpu", "unused0", "hostpci0", "ipconfig0"}
	for i, value := range []string{
		"local-lvm:vm-100-disk-0,discard=on,size=32G", "virtio=BC:24:11:00:00:01,bridge=vmbr0,tag=10",
		"base64=1,product=YSxiPWM=,uuid=6f1e8a52-0c57-4f5e-9d1b-3f0a7f2c9e11", "1,fstrim_cloned_disks=1", "order=scsi0;net0",
		"order=1,up=30", "host,flags=+aes;-pcid", "nas1:100/vm-100-disk-1.qcow2", "0000:01:00.0,pcie=1", "ip=10.0.0.5/24,ip6=auto",
	} {
		f.Add(uint8(i), value)
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		key := keys[int(which)%len(keys)]
		// Whatever the server holds, a second rewrite changes nothing, and neither loses an option that has a name and a value.
		first := ParseOptions(key, ParseOptions(key, value).Print(key))
		second := ParseOptions(key, first.Print(key))
		if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }) || strings.Contains(value, "volume") {
			return // The server keeps no spaces in one, and writes volume= as file=.
		}
		require.Equal(t, first, second)
		for name, text := range ParseOptions(key, value) {
			if name != "" && text != "" {
				require.Equal(t, text, first[name], name)
			}
		}
	})
}

func FuzzSMBIOSTextStaysText(f *testing.F) {
	f.Add("ds=nocloud;s=http://example.test/,uuid=0")
	f.Add(" spaced \n")
	f.Fuzz(func(t *testing.T, serial string) {
		want := Options{"serial": serial, "uuid": "6f1e8a52-0c57-4f5e-9d1b-3f0a7f2c9e11"}
		got := ParseOptions("smbios1", want.Print("smbios1"))
		maps.DeleteFunc(want, func(_, value string) bool { return value == "" })
		require.Equal(t, want, got)
	})
}

func FuzzDriveSizes(f *testing.F) {
	for _, size := range []int64{0, 1, 528 << 10, 4 << 20, 9420 << 20, 40 << 30, 3 << 40} {
		f.Add(size, "1.5T")
	}
	f.Fuzz(func(t *testing.T, bytes int64, text string) {
		ParseDriveSize(text)
		if size := input.Size(bytes); size >= 0 && size <= input.PiB {
			require.Equal(t, size, ParseDriveSize(size.String()))
		}
	})
}
