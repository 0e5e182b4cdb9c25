package attribute

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// A codec translates between an input, as a list of texts, and the server's spelling. A scalar
// is a list of one, with booleans as 1 and 0. Two values mean the same if they encode alike.
type codec struct {
	encode func([]string) (string, error)
	decode func(string) []string
	// alike, if set, widens that: it gets a declared and an observed value, both encoded.
	alike func(declared, observed string) bool
	// free is set if the value may hold commas and line ends, because it is encoded later or stands alone.
	free bool
}

// same compares a declared value with the server's.
func (c codec) same(declared, observed string) bool {
	if c.alike != nil {
		return c.alike(declared, observed)
	}
	canonical, err := c.encode(c.decode(observed))
	return err == nil && canonical == declared
}

// scalar makes a codec from functions on single values. Nil leaves a value as it is.
func scalar(encode func(string) (string, error), decode func(string) string) codec {
	return codec{
		encode: func(values []string) (string, error) {
			if value := strings.Join(values, ""); encode == nil || value == "" {
				return value, nil
			}
			return encode(values[0])
		},
		decode: func(text string) []string {
			if decode != nil && text != "" {
				text = decode(text)
			}
			return []string{text}
		},
	}
}

func list(separator string, tidy func([]string) ([]string, error)) codec {
	return codec{decode: api.SplitList, encode: func(values []string) (_ string, err error) {
		if tidy != nil {
			values, err = tidy(slices.Clone(values))
		}
		return strings.Join(values, separator), err
	}}
}

func asSet(values []string) ([]string, error) {
	return slices.Compact(slices.Sorted(slices.Values(values))), nil
}

func infallible(f func(string) string) func(string) (string, error) {
	return func(text string) (string, error) { return f(text), nil }
}

// comparedBy returns the codec with a comparison of its own.
func (c codec) comparedBy(alike func(declared, observed string) bool) codec {
	c.alike = alike
	return c
}

// unrestricted returns the codec for a value that may hold commas and line ends.
func (c codec) unrestricted() codec {
	c.free = true
	return c
}

// plain leaves a value as it is.
var plain = scalar(nil, nil)

// codecs has the values of the codec tag.
var codecs = map[string]codec{
	"free":         plain.unrestricted(),
	"text":         scalar(infallible(StoredText), nil).unrestricted(),
	"line":         scalar(infallible(StoredText), nil),
	"secret":       scalar(infallible(func(text string) string { return strings.TrimRight(text, "\r\n") }), nil).unrestricted(),
	"not":          scalar(infallible(swap("1", "0", "0", "1")), swap("1", "0", "0", "1")),
	"time":         scalar(encodeTime, decodeTime),
	"network":      scalar(encodeNetwork, nil),
	"directory":    scalar(infallible(path.Clean), nil),
	"affinity":     scalar(infallible(swap("together", "positive", "apart", "negative")), swap("positive", "together", "negative", "apart")),
	"dnsmasq":      scalar(infallible(swap("1", "dnsmasq", "0", "")), swap("dnsmasq", "1")),
	"caseless":     plain.comparedBy(strings.EqualFold),
	"machine":      plain.comparedBy(sameMachine),
	"bool":         scalar(encodeBool, nil),
	"number":       scalar(encodeNumber, nil),
	"discard":      scalar(infallible(swap("1", "on", "0", "ignore")), swap("on", "1", "ignore", "0")),
	"url":          scalar(infallible(func(text string) string { return api.EncodeSSHKeys(text) }), unescape),
	"path":         scalar(nil, hostPath),
	"mac":          scalar(EncodeMAC, nil),
	"ipv4":         scalar(encodePrefix(false, "10.0.0.5/24", "dhcp"), nil),
	"ipv6":         scalar(encodePrefix(true, "2001:db8::5/64", "auto", "dhcp"), nil),
	"lxcipv4":      scalar(encodePrefix(false, "10.0.0.5/24", "dhcp", "manual"), nil),
	"lxcipv6":      scalar(encodePrefix(true, "2001:db8::5/64", "auto", "dhcp", "manual"), nil),
	"variable":     codec{encode: encodeVariable, decode: decodeVariable, free: true}.comparedBy(func(a, b string) bool { return a == b }), // Empty is not unset.
	"mountsize":    scalar(encodeMountSize, decodeMountSize).comparedBy(sameMountSize),
	"gateway4":     scalar(encodeGateway(4), nil),
	"gateway6":     scalar(encodeGateway(6), nil),
	"ranges":       scalar(encodeRanges, nil),
	"mib":          scalar(encodeMiB, decodeMiB),
	"list":         list(";", nil),
	"set":          list(";", asSet),
	"tags":         list(";", asSet),
	"commas":       list(",", asSet).unrestricted(),
	"compression":  scalar(infallible(swap("none", "0")), swap("0", "none", "1", "lzo")),
	"template":     scalar(encodeTemplate, templateUnescaper.Replace),
	"words":        list(" ", nil),
	"addresses":    list(" ", tidyAddresses),
	"sshkeys":      {encode: encodeSSHKeys, decode: func(text string) []string { return nonBlankLines(unescape(text)) }},
	"hotplug":      {encode: encodeHotplug, decode: decodeHotplug},
	"disksize":     scalar(encodeDiskSize, decodeDiskSize).comparedBy(sameDiskSize),
	"seconds":      scalar(encodeDuration(time.Second), func(text string) string { return text + "s" }),
	"milliseconds": scalar(encodeDuration(time.Millisecond), func(text string) string { return text + "ms" }),
}

// swap returns a function that replaces a whole text, by pairs of old and new.
func swap(pairs ...string) func(string) string {
	return func(text string) string {
		for pair := range slices.Chunk(pairs, 2) {
			if pair[0] == text {
				return pair[1]
			}
		}
		return text
	}
}

// StoredText is a description as the server gives it back. The server is Perl, and takes "0" for no text.
func StoredText(text string) string {
	text = strings.TrimRightFunc(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"), unicode.IsSpace)
	if text == "0" {
		return ""
	}
	return text
}

// sameMachine lets q35 stand for the version that the server pins a Windows guest to.
func sameMachine(declared, observed string) bool {
	if strings.Contains(declared, "-") {
		return declared == observed
	}
	return declared == observed || strings.HasPrefix(observed, pinnedMachines[declared])
}

// pinnedMachines has the start of each machine type's versioned names.
var pinnedMachines = map[string]string{"pc": "pc-i440fx-", "q35": "pc-q35-", "virt": "virt-"}

// hostPath returns a drive's file if that is a device of the host, and not a volume.
func hostPath(file string) string {
	if strings.HasPrefix(file, "/") {
		return file
	}
	return ""
}

func flag(on bool) string { return strconv.Itoa(api.Flag(on)) }

func encodeBool(text string) (string, error) {
	on, err := input.ParseBool(text)
	return flag(on), err
}

func encodeNumber(text string) (string, error) {
	n, err := strconv.ParseFloat(text, 64)
	return strconv.FormatFloat(n, 'f', -1, 64), err
}

func unescape(text string) string {
	plain, err := url.PathUnescape(text)
	if err != nil {
		return text
	}
	return plain
}

// EncodeMAC returns a unicast MAC address as the server spells it.
func EncodeMAC(text string) (string, error) {
	mac, err := net.ParseMAC(text)
	if err != nil || len(mac) != 6 {
		return "", fmt.Errorf("%q is not a MAC address. Write six pairs of hex digits, such as BC:24:11:00:00:01", text)
	}
	if mac[0]&1 != 0 {
		return "", fmt.Errorf("%s is a multicast address, which no NIC can have. Make its first pair even", text)
	}
	return strings.ToUpper(mac.String()), nil
}

func encodePrefix(ipv6 bool, example string, words ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if word := strings.ToLower(text); slices.Contains(words, word) {
			return word, nil
		}
		prefix, err := netip.ParsePrefix(strings.ReplaceAll(text, " ", ""))
		if err != nil || prefix.Addr().Is6() != ipv6 {
			return "", fmt.Errorf("%q is not an address with its prefix length. Write it like %s, or %s", text, example, strings.Join(words, " or "))
		}
		return prefix.String(), nil
	}
}

func encodeGateway(version int) func(string) (string, error) {
	ipv6 := version == 6
	return func(text string) (string, error) {
		ip, err := netip.ParseAddr(text)
		if err != nil || ip.Is6() != ipv6 {
			return "", fmt.Errorf("%q is not an IPv%d address. Write it without a prefix length", text, version)
		}
		return ip.String(), nil
	}
}

func tidyAddresses(values []string) ([]string, error) {
	for i, text := range values {
		ip, err := netip.ParseAddr(text)
		if err != nil {
			return nil, fmt.Errorf("%q is not an IP address. List each address by itself", text)
		}
		values[i] = ip.String()
	}
	return values, nil
}

var numberRanges = regexp.MustCompile(`^\d+(-\d+)?(;\d+(-\d+)?)*$`)

func encodeRanges(text string) (string, error) {
	ranges := strings.Join(api.SplitList(text), ";")
	if !numberRanges.MatchString(ranges) {
		return "", fmt.Errorf("%q is not a list of numbers and ranges. Write it like 0-3,8", text)
	}
	return ranges, nil
}

func encodeMiB(text string) (string, error) {
	size, err := input.ParseSize(text)
	return strconv.FormatInt(int64(size/input.MiB), 10), err
}

func decodeMiB(text string) string {
	mib, _ := strconv.ParseFloat(text, 64)
	return (input.Size(mib) * input.MiB).String()
}

func encodeDiskSize(text string) (string, error) {
	size, err := input.ParseSize(text)
	if err == nil && size == 0 {
		err = errors.New("must be more than zero. Drop it to keep the size of the template or image")
	}
	return size.String(), err
}

func decodeDiskSize(text string) string { return SizeInput(cluster.ParseDriveSize(text)) }

func sameDiskSize(declared, observed string) bool {
	return observed != "" && cluster.SameSize(cluster.ParseDriveSize(declared), cluster.ParseDriveSize(observed))
}

// The size of a container's volume is 0 if it has no limit.
func encodeMountSize(text string) (string, error) {
	size, err := input.ParseSize(text)
	return size.String(), err
}

func decodeMountSize(text string) string { return cmp.Or(decodeDiskSize(text), "0") }

func sameMountSize(declared, observed string) bool {
	return sameDiskSize(declared, observed) && (cluster.ParseDriveSize(declared) == 0) == (cluster.ParseDriveSize(observed) == 0)
}

// encodeVariable spells the value of an environment variable as [cluster.Environment] has it.
func encodeVariable(values []string) (string, error) {
	if strings.ContainsFunc(values[0], func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		return "", errors.New("must be a single line without control characters, since Proxmox cannot store others")
	}
	if strings.TrimRightFunc(values[0], unicode.IsSpace) != values[0] {
		return "", errors.New("ends in a space, which Proxmox may drop. Take it off")
	}
	return "=" + values[0], nil
}

func decodeVariable(text string) []string { return []string{strings.TrimPrefix(text, "=")} }

// SizeInput writes a disk's size as an input. It rounds down to whole MiB: an input is rounded up, which would ask the disk to grow.
func SizeInput(size input.Size) string {
	if size < input.MiB {
		return ""
	}
	return (size / input.MiB * input.MiB).String()
}

func encodeDuration(unit time.Duration) func(string) (string, error) {
	return func(text string) (string, error) {
		d, err := input.ParseDuration(text)
		if err == nil && d%unit != 0 {
			err = fmt.Errorf("must be a multiple of %s", unit)
		}
		return strconv.FormatInt(int64(d/unit), 10), err
	}
}

func nonBlankLines(text string) []string {
	return strings.FieldsFunc(strings.TrimSpace(text), func(r rune) bool { return r == '\n' || r == '\r' })
}

func encodeSSHKeys(entries []string) (string, error) {
	keys, err := cloudinit.ParseSSHKeys(entries)
	return api.EncodeSSHKeys(keys...), err
}

func encodeHotplug(features []string) (string, error) {
	features, _ = asSet(features)
	return cmp.Or(strings.Join(features, ","), "0"), nil
}

func decodeHotplug(text string) []string {
	return api.SplitList(swap("1", "disk,network,usb", "0", "")(text))
}

func encodeTime(text string) (string, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, strings.ToUpper(text)); err == nil && at.Unix() > 0 {
			return strconv.FormatInt(at.Unix(), 10), nil
		}
	}
	return "", fmt.Errorf("%q is not a date or a time. Write it like 2030-01-31 or 2030-01-31T12:00:00Z", text)
}

func decodeTime(text string) string {
	seconds, _ := strconv.ParseInt(text, 10, 64)
	if seconds == 0 {
		return ""
	}
	return time.Unix(seconds, 0).UTC().Format(time.RFC3339)
}

// encodeNetwork writes a single address without a prefix length, as the server stores it.
func encodeNetwork(text string) (string, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.String(), nil
	}
	network, err := netip.ParsePrefix(text)
	if err != nil {
		return "", fmt.Errorf("%q is not an address or a network. Write it like 10.0.0.5 or 10.0.0.0/24", text)
	}
	if network.IsSingleIP() {
		return network.Addr().String(), nil
	}
	return network.String(), nil
}
