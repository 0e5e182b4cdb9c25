package opennebulasim

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

const (
	// contextSeparator joins a context's values while the server expands them as one string.
	contextSeparator = "@^_^@"
	oneGateEndpoint  = "http://onegate.invalid:5030"
)

var (
	contextToken = regexp.MustCompile(`\\\$|\$(?:(\w+)(?:\[\s*(\w+)\s*(?:,\s*(\w+)\s*=\s*"?([^\]"]*)"?\s*)?\])?)?`)
	nicVariable  = regexp.MustCompile(`^ETH\d+_\w+$`)
)

// contextBuilder makes and updates the CONTEXT of VMs.
type contextBuilder struct {
	cloud *Cloud
	// ciphers holds the plain text of each encrypted password.
	ciphers map[string]string
}

// expand replaces the variables of a context. Its error quotes every value, secrets included.
func (b *contextBuilder) expand(v *vm, context tmpl.Vector) (tmpl.Vector, string) {
	var pairs []string
	for _, key := range sortedKeys(context) {
		pairs = append(pairs, key+"="+context[key])
	}
	text := strings.Join(pairs, contextSeparator)
	for _, at := range contextToken.FindAllStringIndex(text, -1) {
		if text[at[0]:at[1]] == "$" {
			column := min(at[1]+1, len(text))
			return nil, fmt.Sprintf("Error parsing: %s. syntax error, unexpected EOA, expecting $end or VARIABLE or RSTRING "+
				"at line 0, columns %d:%d", text, column, column+1)
		}
	}
	text = contextToken.ReplaceAllStringFunc(text, func(token string) string {
		m := contextToken.FindStringSubmatch(token)
		return pick(m[1] == "", token, b.variable(v, strings.ToUpper(m[1]), strings.ToUpper(m[2]), strings.ToUpper(m[3]), m[4]))
	})
	expanded := tmpl.Vector{}
	for pair := range strings.SplitSeq(text, contextSeparator) {
		if key, value, ok := strings.Cut(pair, "="); ok {
			expanded[key] = tmpl.Stored(value)
		}
	}
	return expanded, ""
}

// variable is the value of $NAME, $NAME[KEY] or $NAME[KEY, WHERE=VALUE]. An unknown one is empty.
func (b *contextBuilder) variable(v *vm, name, key, where, value string) string {
	owner := b.cloud.accounts.users[v.uid]
	if key == "" {
		builtin := tmpl.Vector{"NAME": v.name, "UID": fmt.Sprint(v.uid), "UNAME": owner.name, "GID": fmt.Sprint(v.gid), "GNAME": b.cloud.accounts.groups[v.gid]}
		return cmp.Or(builtin[name], v.template.Get(name), v.userTemplate.Get(name))
	}
	if name == "USER" {
		return b.cloud.accounts.userTemplate(owner)[key]
	}
	source := cmp.Or(map[string]string{"NETWORK": "NIC", "IMAGE": "DISK"}[name], name)
	for _, candidate := range append(v.template.Vectors(source), v.userTemplate.Vectors(source)...) {
		if where != "" && candidate[where] != value {
			continue
		}
		if n := b.cloud.networkOf(candidate); name == "NETWORK" && n != nil {
			return n.attributes()[key]
		}
		if img := b.cloud.imageOf(candidate); name == "IMAGE" && img != nil {
			return img.template.Get(key)
		}
		return candidate[key]
	}
	return ""
}

// generate expands a context and adds what the server derives from it.
func (b *contextBuilder) generate(v *vm, given tmpl.Vector) (tmpl.Vector, string) {
	given = maps.Clone(given)
	files, problem := b.files(v, given[filesVariable])
	if problem != "" {
		return nil, problem
	}
	delete(given, filesVariable)
	context, problem := b.expand(v, given)
	if problem != "" {
		return nil, problem
	}
	context.Fill(tmpl.Vector{filesVariable: files})
	for _, nic := range v.template.Vectors("NIC") {
		b.addNICContext(context, nic)
	}
	if tmpl.IsYes(context["TOKEN"]) {
		context["ONEGATE_ENDPOINT"], context["VMID"] = oneGateEndpoint, fmt.Sprint(v.id)
	}
	b.encrypt(context)
	return context, ""
}

func (b *contextBuilder) build(v *vm) string {
	given := v.template.Vector("CONTEXT")
	if given == nil {
		return ""
	}
	context, problem := b.generate(v, given)
	v.template.Remove("CONTEXT")
	v.template.Add("CONTEXT", context)
	return problem
}

func (b *contextBuilder) addNICContext(context, nic tmpl.Vector) {
	if !tmpl.IsYes(context["NETWORK"]) {
		return
	}
	values := maps.Clone(nic)
	values.Fill(b.cloud.networkOf(nic).attributes())
	renamed := tmpl.Vector{"MASK": "NETWORK_MASK", "NETWORK": "NETWORK_ADDRESS", "MTU": "GUEST_MTU", "IP6": "IP6_GLOBAL", "IP6_GATEWAY": "GATEWAY6"}
	for name := range strings.FieldsSeq(`DNS EXTERNAL GATEWAY IP IP6 IP6_GATEWAY IP6_METHOD IP6_METRIC IP6_PREFIX_LENGTH IP6_ULA MAC
		MASK METHOD METRIC MTU NETWORK ROUTES SEARCH_DOMAIN VLAN_ID VROUTER_IP VROUTER_IP6 VROUTER_MANAGEMENT`) {
		context["ETH"+nic["NIC_ID"]+"_"+name] = values[cmp.Or(renamed[name], name)]
	}
}

// encrypt hides PASSWORD. A value that is encrypted already stays as it is.
func (b *contextBuilder) encrypt(context tmpl.Vector) {
	plain := context["PASSWORD"]
	if _, encrypted := b.ciphers[plain]; plain != "" && !encrypted {
		context["PASSWORD"] = base64.StdEncoding.EncodeToString([]byte(digest(b.cloud.secret + plain)[:32]))
		b.ciphers[context["PASSWORD"]] = plain
	}
}

func (b *contextBuilder) decrypt(context tmpl.Vector) {
	if plain, ok := b.ciphers[context["PASSWORD"]]; ok {
		context["PASSWORD"] = plain
	}
}

// compare reports whether the server sees a change. It walks both in key order and stops at
// the end of either, so it misses the removal of keys that sort after all those given.
func (b *contextBuilder) compare(old, given tmpl.Vector, merge bool) (changed bool, problem string) {
	lastOld, lastGiven := "", ""
	for key := range old {
		lastOld = max(lastOld, key)
	}
	for _, key := range sortedKeys(given) {
		lastGiven = key
		value, existed := old[key]
		if existed && value == given[key] {
			continue
		}
		if b.cloud.version >= 610 && nicVariable.MatchString(key) && key <= lastOld {
			return false, fmt.Sprintf("Unable to %s %s, update NIC to update network context", pick(existed, "update", "add"), key)
		}
		changed = true
	}
	for key := range old {
		if _, kept := given[key]; !kept && !merge && key < lastGiven {
			changed = true
		}
	}
	return changed || b.cloud.version < 606, ""
}

// updated returns the context after an updateconf call.
func (b *contextBuilder) updated(v *vm, old, given tmpl.Vector, merge bool) (tmpl.Vector, string) {
	// From 6.6, values sent back unchanged are not expanded again.
	fresh, unchanged := maps.Clone(given), tmpl.Vector{}
	for key, value := range given {
		if was, existed := old[key]; b.cloud.version >= 606 && existed && was == value && (merge || key != "NETWORK") {
			unchanged[key] = value
			delete(fresh, key)
		}
	}
	// Before 6.2 the files can only be kept or dropped. Later, their stored form passes only if it is unchanged.
	if files := given[filesVariable]; files != "" && (b.cloud.version < 602 || files == old[filesVariable]) {
		delete(fresh, filesVariable)
		unchanged.Fill(tmpl.Vector{filesVariable: old[filesVariable]})
	}
	fresh["TARGET"], fresh["DISK_ID"] = old["TARGET"], old["DISK_ID"]
	generated, problem := b.generate(v, fresh)
	next := pick(merge, maps.Clone(old), tmpl.Vector{})
	maps.Copy(next, generated)
	maps.Copy(next, unchanged)
	return next, problem
}
