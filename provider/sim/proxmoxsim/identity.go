package proxmoxsim

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"strings"
	"time"
)

// identity is what tells one cluster from another: its CA and its secrets.
type identity struct {
	ca, loopback          *x509.Certificate
	caKey, apiKey         *ecdsa.PrivateKey
	tokenSecret, password string
}

func newIdentity() (id *identity, err error) {
	id = &identity{tokenSecret: newUUID(), password: rand.Text()}
	id.caKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	id.apiKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	id.ca = &x509.Certificate{
		Subject: pkix.Name{CommonName: "Proxmox Virtual Environment", OrganizationalUnit: []string{newUUID()}},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	id.ca, err = id.sign(id.ca, id.caKey)
	if err != nil {
		return nil, err
	}
	id.loopback, err = id.signServer(net.IPv4(127, 0, 0, 1), net.IPv6loopback)
	return id, err
}

func (id *identity) sign(template *x509.Certificate, key *ecdsa.PrivateKey) (*x509.Certificate, error) {
	template.NotBefore, template.NotAfter = time.Now().Add(-24*time.Hour), time.Now().AddDate(2, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, id.ca, key.Public(), id.caKey)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

func (id *identity) signServer(addresses ...net.IP) (*x509.Certificate, error) {
	return id.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"}, IPAddresses: addresses,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, id.apiKey)
}

func (id *identity) certificateFor(address net.IP) (_ tls.Certificate, err error) {
	leaf := id.loopback
	if leaf.VerifyHostname(address.String()) != nil {
		leaf, err = id.signServer(address)
		if err != nil {
			return tls.Certificate{}, err
		}
	}
	return tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: id.apiKey}, nil
}

// CACertificate returns the cluster's root certificate as PEM.
func (c *Cluster) CACertificate() string { return asPEM(c.identity.ca) }

func asPEM(certificate *x509.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
}

func fingerprint(der []byte) string {
	return strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(der)), " ", ":")
}

func listCertificates(r *call) any {
	row := func(file string, certificate *x509.Certificate) object {
		return object{
			"filename": file, "fingerprint": fingerprint(certificate.Raw), "pem": asPEM(certificate),
			"subject": certificate.Subject.String(), "issuer": certificate.Issuer.String(),
			"notbefore": certificate.NotBefore.Unix(), "notafter": certificate.NotAfter.Unix(),
		}
	}
	return []object{row("pve-root-ca.pem", r.identity.ca), row("pve-ssl.pem", r.identity.loopback)}
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	return b
}

func newUUID() string {
	b := randomBytes(16)
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
