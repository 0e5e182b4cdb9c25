package config

import (
	"context"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// OpenNebula says how to reach an OpenNebula cloud.
type OpenNebula struct {
	Endpoint      *string `pulumi:"endpoint,optional" doc:"The XML-RPC API: a URL, or a host, which means http://host:2633/RPC2. Default: OPENNEBULA_ENDPOINT or ONE_XMLRPC."`
	Username      *string `pulumi:"username,optional" doc:"The user to act as. Default: OPENNEBULA_USERNAME, or the one in the file that ONE_AUTH names."`
	Password      *string `pulumi:"password,optional" provider:"secret" doc:"The user's password or login token. Default: OPENNEBULA_PASSWORD, or the one in the file that ONE_AUTH names."`
	CACertificate *string `pulumi:"caCertificate,optional" doc:"The CA to trust for an https endpoint, as PEM text or the path of a file. Default: the system's CAs."`
	Insecure      *bool   `pulumi:"insecure,optional" doc:"Trust any certificate. Default: OPENNEBULA_INSECURE, else false."`
}

// Annotate names the type.
func (c *OpenNebula) Annotate(a infer.Annotator) {
	kit.Name(a, c, "index", "ProviderOpennebula", "How to reach an OpenNebula cloud.")
}

// Cloud returns the OpenNebula cloud of the provider instance that serves ctx.
func Cloud(ctx context.Context) (*opennebula.Cloud, error) {
	config := of(ctx)
	return config.clouds.Once(ctx, "", func(ctx context.Context) (*opennebula.Cloud, error) {
		c := kit.Value(config.OpenNebula)
		conn, warning, err := opennebula.Connection{
			Endpoint: kit.Value(c.Endpoint), Username: kit.Value(c.Username), Password: kit.Value(c.Password),
			CACertificate: kit.Value(c.CACertificate), Insecure: c.Insecure,
		}.WithEnvironment(config.host)
		if err != nil {
			return nil, err
		}
		if warning != "" {
			lifecycle.Warnf(ctx, "%s", warning)
		}
		return opennebula.Connect(conn, config.host)
	})
}
