package opennebula

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

func FuzzReply(f *testing.F) {
	const array = `<methodResponse><params><param><value><array><data>%</data></array></value></param></params></methodResponse>`
	f.Add(strings.Replace(array, "%", `<value><boolean>1</boolean></value><value><i4>7</i4></value><value><i4>0</i4></value>`, 1))
	f.Add(strings.Replace(array, "%", `<value><boolean>0</boolean></value><value>no</value><value><i4>1024</i4></value>`, 1))
	f.Add(strings.Replace(array, "%", `<value/><value/><value/>`, 1))
	f.Add(`<methodResponse><fault><value><struct><member><name>faultString</name></member></struct></value></fault></methodResponse>`)
	f.Add(`<html><body>Sunstone</body></html>`)
	f.Add(`</a>`)
	f.Fuzz(func(t *testing.T, body string) {
		value, refused, err := parseReply([]byte(body))
		if err != nil || refused != nil {
			assert.Empty(t, value)
		} else {
			assert.Contains(t, body, "boolean", "only a reply that says so is a success")
		}
	})
}

func FuzzVM(f *testing.F) {
	f.Add(`<VM><ID>0</ID><STATE>3</STATE><LCM_STATE>3</LCM_STATE><TEMPLATE><NIC><NIC_ID>0</NIC_ID><IP><![CDATA[10.0.0.5]]></IP></NIC></TEMPLATE></VM>`)
	f.Add(`<VM><STATE>3</STATE><LCM_STATE>99</LCM_STATE><TEMPLATE><NIC/><NIC/><DISK/></TEMPLATE><HISTORY_RECORDS><HISTORY/></HISTORY_RECORDS></VM>`)
	f.Add(`<VM><STATE>-4</STATE><USER_TEMPLATE><A><B>1</B></A></USER_TEMPLATE></VM>`)
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := parseElement(text)
		if err != nil {
			return
		}
		f := facts{vm: vm{doc}, spec: Spec{Settings: map[string]Setting{"OS/ARCH": {Value: "x86_64", Paths: input.Paths{"os.arch"}}}}}
		for _, step := range planVM(f).Steps {
			assert.NotEmpty(t, step.String())
		}
		assert.Len(t, outcomeOf(f, Outcome{}).MACs, len(doc.all("TEMPLATE/NIC")))
	})
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"plain", "a\r\nb", `"\`, "<&>", "]]>", "😀", "\x00", "\xff", "\uffff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if CheckText(text) == nil {
			doc, err := parseElement(newElement("T", "K", storedText(text)).String())
			require.NoError(t, err)
			assert.Equal(t, storedText(text), doc.text("K"))
		}
		assert.NoError(t, CheckName(SafeName(text)))
	})
}

func FuzzID(f *testing.F) {
	for _, seed := range []string{"0", " 7\n", "-1", "+1", "007", "2147483648", "1e3", "web", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		id, err := parseID(text)
		assert.Equal(t, err != nil, id == none)
		assert.Equal(t, id, int(int32(id)))
		assert.Equal(t, err == nil, refersTo(text, strconv.Itoa(id), text+"?"))
	})
}

func TestStateNumbersHaveTheServersNames(t *testing.T) {
	for number, want := range map[int]state{
		3: stateRunning, 12: stateShutdown, 16: stateUnknown, 18: stateShutdownPoweroff, 29: stateShutdownUndeploy, 36: "BOOT_FAILURE",
		40: "EPILOG_FAILURE", 50: "PROLOG_UNDEPLOY_FAILURE", 61: "PROLOG_MIGRATE_UNKNOWN_FAILURE", 71: "RESTORE", 72: "LCM_STATE 72",
	} {
		assert.Equal(t, want, stateOf(newElement("VM", "STATE", "3", "LCM_STATE", strconv.Itoa(number))))
	}
	assert.True(t, state("LCM_STATE 72").transient())
}

func TestEndpointsAreReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]string{
		"one.example.com":                    "http://one.example.com:2633/RPC2",
		" One.Example.com:2634\r\n":          "http://one.example.com:2634/RPC2",
		"http://one.example.com/":            "http://one.example.com:2633/RPC2",
		"http://one.example.com/RPC2":        "http://one.example.com:80/RPC2",
		"HTTPS://one.example.com":            "https://one.example.com:443/RPC2",
		"https://one.example.com:8443/rpc2/": "https://one.example.com:8443/RPC2",
		"https://example.com/cloud/api":      "https://example.com:443/cloud/api",
		"2001:db8::1":                        "http://[2001:db8::1]:2633/RPC2",
	} {
		got, err := parseEndpoint(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"", "ftp://one", "http://", "http://me:hunter2@one"} {
		_, err := parseEndpoint(text)
		require.Error(t, err, text)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestCredentialsComeFromTheEnvironmentOnlyForItsEndpoint(t *testing.T) {
	file := filepath.Join(t.TempDir(), "one_auth")
	require.NoError(t, os.WriteFile(file, []byte("\ufeffalice:pass:word\r\n"), 0o600))
	env := map[string]string{"ONE_XMLRPC": "http://one.example.com:2633/RPC2", "ONE_AUTH": file}
	host := httpclient.Host{Getenv: func(name string) string { return env[name] }}

	conn, warning, err := Connection{Endpoint: "one.example.com"}.WithEnvironment(host)
	require.NoError(t, err)
	assert.Equal(t, []string{"alice", "pass:word", ""}, []string{conn.Username, conn.Password, warning})

	conn, warning, err = Connection{Endpoint: "other.example.com"}.WithEnvironment(host)
	require.NoError(t, err)
	assert.Empty(t, conn.Password)
	assert.Contains(t, warning, "no credential is taken")

	env["ONE_AUTH"] = "alice:hunter2"
	_, _, err = Connection{}.WithEnvironment(host)
	require.ErrorContains(t, err, "path of a file")
	assert.NotContains(t, err.Error(), "hunter2")
}
