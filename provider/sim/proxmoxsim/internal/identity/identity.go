// Package identity makes a simulated cluster's certificates, secrets and random ids.
package identity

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

// Identity is what tells one cluster from another: its CA and its secrets.
type Identity struct {
	CA, Loopback          *x509.Certificate
	caKey, apiKey         *ecdsa.PrivateKey
	TokenSecret, Password string
}

// New makes a CA, a certificate for loopback, and secrets.
func New() (id *Identity, err error) {
	id = &Identity{TokenSecret: NewUUID(), Password: rand.Text()}
	id.caKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	id.apiKey, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	id.CA = &x509.Certificate{
		Subject: pkix.Name{CommonName: "Proxmox Virtual Environment", OrganizationalUnit: []string{NewUUID()}},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	id.CA, err = id.sign(id.CA, id.caKey)
	if err != nil {
		return nil, err
	}
	id.Loopback, err = id.signServer(net.IPv4(127, 0, 0, 1), net.IPv6loopback)
	return id, err
}

func (id *Identity) sign(template *x509.Certificate, key *ecdsa.PrivateKey) (*x509.Certificate, error) {
	template.NotBefore, template.NotAfter = time.Now().Add(-24*time.Hour), time.Now().AddDate(2, 0, 0)
	der, err := x509.CreateCertificate(rand.Reader, template, id.CA, key.Public(), id.caKey)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

func (id *Identity) signServer(addresses ...net.IP) (*x509.Certificate, error) {
	return id.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"}, IPAddresses: addresses,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, id.apiKey)
}

// CertificateFor returns a server certificate that is valid for the address.
func (id *Identity) CertificateFor(address net.IP) (_ tls.Certificate, err error) {
	leaf := id.Loopback
	if leaf.VerifyHostname(address.String()) != nil {
		leaf, err = id.signServer(address)
		if err != nil {
			return tls.Certificate{}, err
		}
	}
	return tls.Certificate{Certificate: [][]byte{leaf.Raw}, PrivateKey: id.apiKey}, nil
}

func AsPEM(certificate *x509.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
}

// Fingerprint is the SHA-256 of a certificate, as Proxmox VE spells it.
func Fingerprint(der []byte) string {
	return strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(der)), " ", ":")
}

func RandomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b)
	return b
}

func NewUUID() string {
	b := RandomBytes(16)
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
