package proxmoxsim

import (
	"crypto/x509"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

// CACertificate returns the cluster's root certificate as PEM.
func (c *Cluster) CACertificate() string { return identity.AsPEM(c.identity.CA) }

func listCertificates(r *call) any {
	row := func(file string, certificate *x509.Certificate) object {
		return object{
			"filename": file, "fingerprint": identity.Fingerprint(certificate.Raw), "pem": identity.AsPEM(certificate),
			"subject": certificate.Subject.String(), "issuer": certificate.Issuer.String(),
			"notbefore": certificate.NotBefore.Unix(), "notafter": certificate.NotAfter.Unix(),
		}
	}
	return []object{row("pve-root-ca.pem", r.cluster.identity.CA), row("pve-ssl.pem", r.cluster.identity.Loopback)}
}
