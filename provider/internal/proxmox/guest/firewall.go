package guest

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/rules"
)

const (
	pathFirewall = "firewall"
	// PathFirewallRules is the input that holds a guest's rules.
	PathFirewallRules = "firewall.rules"
)

// Firewall is a guest's firewall file, which is apart from its config.
type Firewall struct {
	Options cluster.Config `json:"options,omitempty"`
	Rules   []rules.Rule   `json:"rules,omitempty"`

	optionsDigest, rulesDigest string
}

// FirewallSpec is what a program declares of a firewall.
type FirewallSpec struct {
	// Options are located in [Firewall.Options].
	Options []cluster.Setting
	// Rules is the whole list, if HasRules is set.
	Rules    []rules.Rule
	HasRules bool
}

// readFirewall costs nothing for a guest that has never declared a firewall.
func (m *Memberships) readFirewall(ctx context.Context) (err error) {
	j := m.job
	if (j.Spec.Firewall == nil && j.record.Firewall == nil) || m.firewallKnown {
		return nil
	}
	if j.record.Firewall == nil {
		j.record.Firewall, err = m.inheritedFirewall(ctx)
		if err != nil {
			return err
		}
	}
	if j.Guest.Predicted {
		j.Firewall = j.record.Firewall // The guest does not exist yet.
	} else {
		found, err := j.manager.firewallOf(ctx, j.Guest)
		if err != nil {
			return err
		}
		j.Firewall, m.firewallKnown = found, true
	}
	return nil
}

// inheritedFirewall is what a dropped input goes back to. It asks the template, not the guest,
// which may have part of what a killed run wrote.
func (m *Memberships) inheritedFirewall(ctx context.Context) (*Firewall, error) {
	j := m.job
	if j.Spec.Clone == nil || j.record.Imported || j.record.Restored != "" || j.Spec.Unknown.Touches("clone") {
		return &Firewall{}, nil
	}
	source, err := j.manager.Origin(ctx, *j.Spec.Clone, j.Guest.Node)
	if errors.Is(err, errNoOrigin) || errors.Is(err, cluster.ErrGone) || errors.As(err, new(input.Problems)) {
		return &Firewall{}, nil
	} else if err != nil {
		return nil, err
	}
	return j.manager.firewallOf(ctx, source)
}

func (m *Manager) firewallOf(ctx context.Context, guest *cluster.Guest) (*Firewall, error) {
	var options map[string]api.Text
	if err := m.cluster.API.Get(ctx, guest.Path("/firewall/options"), nil, &options); err != nil {
		return nil, err
	}
	list, digest, err := rules.Read(ctx, m.cluster.API, guest.Path("/firewall/rules"))
	if err != nil {
		return nil, err
	}
	f := &Firewall{Options: cluster.Config{}, Rules: list, optionsDigest: string(options["digest"]), rulesDigest: digest}
	for key, value := range options {
		if key != "digest" {
			f.Options[key] = string(value)
		}
	}
	return f, nil
}

// WarnOfIdleFirewall warns, once, of rules that filter nothing, which Proxmox accepts in silence. config is the declared one.
func (m *Memberships) WarnOfIdleFirewall(ctx context.Context, config cluster.Config) {
	j := m.job
	spec := j.Spec
	isNewOrChanged := spec.Firewall != nil && (j.record.Creating || spec.Changed.Touches(pathFirewall))
	isUnknown := spec.Unmanaged.Touches("firewall.enabled") || j.CannotCheck("nics")
	if m.firewallWarned || !isNewOrChanged || isUnknown {
		return
	}
	m.firewallWarned = true
	options := j.wantedFirewall().Options
	filtered := slices.ContainsFunc(config.Keys(cluster.IsNIC), func(key string) bool { return cluster.Config(config.Options(key)).IsOn("firewall") })
	switch declared := slices.ContainsFunc(spec.Firewall.Options, func(s cluster.Setting) bool { return s.Key == "enable" }); {
	case !options.IsOn("enable") && !declared && len(spec.Firewall.Rules) > 0:
		lifecycle.Warnf(ctx, "firewall.rules have no effect while the firewall is off. Set firewall.enabled")
	case options.IsOn("enable") && !filtered:
		lifecycle.Warnf(ctx, "the firewall filters nothing until a NIC has firewall: true")
	}
}

// wantedFirewall is the observed firewall with the dropped inputs reset and the declared ones set.
func (s *State) wantedFirewall() Firewall {
	want := Firewall{Options: collections.CopyMap(s.Firewall.Options), Rules: s.Firewall.Rules}
	baseline := s.record.Firewall
	declared := s.Spec.Firewall.inputs()
	for path, location := range s.record.Applied {
		switch key := cluster.ParseLocation(location).Option; {
		case !input.Paths{pathFirewall}.Covers(path) || declared[path] != "" || s.Spec.Unmanaged.Touches(path):
		case path == PathFirewallRules:
			want.Rules = baseline.Rules
		default:
			want.Options.Set(cluster.Location{Key: key}, baseline.Options[key])
		}
	}
	if spec := s.Spec.Firewall; spec != nil {
		for _, setting := range spec.Options {
			if !setting.Matches(want.Options) {
				want.Options.Set(setting.Location, setting.Value)
			}
		}
		if spec.HasRules {
			want.Rules = spec.Rules
		}
	}
	return want
}

// inputs maps the declared inputs to what [Record.Applied] has for them: a location without a key of the config.
func (f *FirewallSpec) inputs() map[string]string {
	inputs := map[string]string{}
	if f == nil {
		return inputs
	}
	for _, setting := range f.Options {
		inputs[setting.Path] = "." + setting.Key
	}
	if f.HasRules {
		inputs[PathFirewallRules] = ".rules"
	}
	return inputs
}

// PlanFirewall writes the rules before the options, so that a stricter policy never stands without its exceptions.
// runs says whether the guest runs at that point of the plan.
func (s *State) PlanFirewall(runs bool) (plan lifecycle.Plan[*Job]) {
	if s.Firewall == nil {
		return plan
	}
	want, options := s.wantedFirewall(), cluster.Config{}
	for _, key := range cluster.ChangedKeys(s.Firewall.Options, want.Options) {
		options[key] = want.Options[key]
	}
	for _, step := range rules.Plan(s.Firewall.Rules, want.Rules, runs && s.Firewall.Options.IsOn("enable")) {
		plan.Add(lifecycle.Wrap(step, func(ctx context.Context, j *Job) error {
			j.Memberships.firewallKnown = false
			j.Written[PathFirewallRules] = true
			return step.Apply(ctx, rules.List{API: j.cluster.API, Path: j.Guest.Path("/firewall/rules"), Digest: j.Firewall.rulesDigest})
		}))
	}
	switch {
	case len(options) == 0:
	case want.Options.IsOn("enable"):
		plan.Add(setFirewallOptions{options})
	default:
		plan.AddFirst(setFirewallOptions{options})
	}
	return plan
}

type setFirewallOptions struct{ values cluster.Config }

func (s setFirewallOptions) String() string {
	return "in the firewall's options, " + s.values.DescribeChange()
}

func (s setFirewallOptions) Apply(ctx context.Context, j *Job) error {
	for path, location := range j.Spec.Firewall.inputs() {
		if _, ok := s.values[cluster.ParseLocation(location).Option]; ok {
			j.Written[path] = true
		}
	}
	p := s.values.Change()
	p["digest"] = j.Firewall.optionsDigest
	j.Memberships.firewallKnown = false
	return j.cluster.API.Send(ctx, http.MethodPut, j.Guest.Path("/firewall/options"), p, nil)
}

// importFirewall reads the firewall of an imported guest. An empty one is not looked at again until it is declared.
func (m *Memberships) importFirewall(ctx context.Context) error {
	j := m.job
	found, err := j.manager.firewallOf(ctx, j.Guest)
	if err == nil && len(found.Options)+len(found.Rules) > 0 {
		j.Firewall, m.firewallKnown = found, true
		j.record.Firewall = &Firewall{}
	}
	return err
}
