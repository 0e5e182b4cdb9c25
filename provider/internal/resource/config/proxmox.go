package config

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// Proxmox says how to reach a Proxmox VE cluster.
type Proxmox struct {
	Endpoint          *string    `pulumi:"endpoint,optional" doc:"A node of the cluster: a host, with or without port (default 8006), or a URL. Default: PROXMOX_VE_ENDPOINT or PM_API_URL."`
	FallbackEndpoints []string   `pulumi:"fallbackEndpoints,optional" doc:"Other nodes of the same cluster, tried in order when the endpoint cannot be reached. Default: none."`
	APIToken          *string    `pulumi:"apiToken,optional" provider:"secret" doc:"An API token, as user@realm!name=secret. Default: PROXMOX_VE_API_TOKEN, or PM_API_TOKEN_ID and PM_API_TOKEN_SECRET."`
	Username          *string    `pulumi:"username,optional" doc:"The user@realm to log in as, if there is no token. Default: PROXMOX_VE_USERNAME or PM_USER."`
	Password          *string    `pulumi:"password,optional" provider:"secret" doc:"The user's password. Default: PROXMOX_VE_PASSWORD or PM_PASS."`
	CACertificate     *string    `pulumi:"caCertificate,optional" doc:"The CA to trust, as PEM text or the path of a file. Default: the system's CAs."`
	Fingerprint       *string    `pulumi:"fingerprint,optional" doc:"The SHA-256 fingerprint of the endpoint's certificate, trusted in place of a CA. For fallback endpoints, list several with commas. Default: PROXMOX_VE_FINGERPRINT."`
	Insecure          *bool      `pulumi:"insecure,optional" doc:"Trust any certificate. Default: PROXMOX_VE_INSECURE or PM_TLS_INSECURE, else false."`
	VMIDRange         *VMIDRange `pulumi:"vmIdRange,optional" doc:"Where VMIDs are chosen from when a resource names none. Default: from the cluster's next free VMID upwards."`
}

// Annotate names the type.
func (c *Proxmox) Annotate(a infer.Annotator) {
	kit.Name(a, c, "index", "ProviderProxmox", "How to reach a Proxmox VE cluster.")
}

// VMIDRange bounds the VMIDs that the provider chooses.
type VMIDRange struct {
	Min *int `pulumi:"min,optional" min:"100" max:"999999999" doc:"The lowest VMID. Default: the cluster's next free one."`
	Max *int `pulumi:"max,optional" min:"100" max:"999999999" doc:"The highest VMID, which is included. Default: 999999999."`
}

// Annotate names the type.
func (r *VMIDRange) Annotate(a infer.Annotator) {
	kit.Name(a, r, "index", "ProviderProxmoxVmIdRange", "The VMIDs that the provider chooses from.")
}

// ProxmoxDrivers returns the Proxmox cluster of the provider instance that serves ctx.
func ProxmoxDrivers(ctx context.Context) (*proxmox.Drivers, error) {
	config := of(ctx)
	return config.clusters.Once(ctx, "", func(ctx context.Context) (*proxmox.Drivers, error) {
		c := kit.Value(config.Proxmox)
		conn, warning, err := api.Connection{
			Endpoint: kit.Value(c.Endpoint), FallbackEndpoints: c.FallbackEndpoints,
			APIToken: kit.Value(c.APIToken), Username: kit.Value(c.Username), Password: kit.Value(c.Password),
			CACertificate: kit.Value(c.CACertificate), Fingerprint: kit.Value(c.Fingerprint), Insecure: c.Insecure,
		}.WithEnvironment(config.host)
		if err != nil {
			return nil, err
		}
		if warning != "" {
			lifecycle.Warnf(ctx, "%s", warning)
		}
		vmids := kit.Value(c.VMIDRange)
		return proxmox.Connect(conn, cluster.VMIDRange{Min: kit.Value(vmids.Min), Max: kit.Value(vmids.Max)}, config.host)
	})
}
