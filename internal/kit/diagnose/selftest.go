package diagnose

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/postern/postern/signer"
)

// vectors were computed with Python's hmac and, for Ed25519, Node's crypto.
var vectors = []struct {
	scheme                    signer.Scheme
	secret, header, signature string
}{
	{signer.Standard, "whsec_" + vectorKey, "webhook-signature", "v1,MwQJMZhB2YwdzsdGyFmbnpPEC/8LoUvpZVk2bR8pYDQ="},
	{
		signer.Screenshare, "whsec_000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f",
		"X-Screenshare-Signature", "v1=583331f2d0ff3ff039bd1cb8261f40254cbab8eff8e5adf7c0cbc3c12d4e576e",
	},
	{signer.Sent, "whsec_" + vectorKey, "x-webhook-signature", "v1,ItYn8nrZUtfhJDUUPg7rw7oCPA8CgcfouhclUUZXsrU="},
	{
		signer.Stripe, "whsec_" + vectorKey, "Stripe-Signature",
		"t=1790305200,v1=77b7c7184bc74c66b2c7c2effc7eb318c49e891006dd7ab99b6a0d2638c14f40",
	},
	{
		signer.GitHub, "plain secret", "X-Hub-Signature-256",
		"sha256=5ea957d523682c3d1fc7aecd39dd2f0a45368ee75b5f011e30c17933b9598680",
	},
	{
		signer.Ed25519, "whsk_" + vectorKey, "webhook-signature",
		"v1a,cJWNZU/FSG78pGuuam/wI3doynYpIo8Zyki2nj3h86Lg/Ym9o26iXfxfOT9aVS0AvvycvFi+B/CY8TZmmS0PCQ==",
	},
}

const vectorKey = "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8="

// SelfTest checks that a scheme gives a known signature and accepts it, and that
// it rejects a changed body, another secret and, if it signs one, an old time.
func SelfTest(scheme signer.Scheme) error {
	for _, vector := range vectors {
		if vector.scheme == scheme {
			return checkVector(scheme, vector.secret, vector.header, vector.signature)
		}
	}
	return errors.New("there is no known signature to compare with")
}

func checkVector(scheme signer.Scheme, secret, name, signature string) error {
	m := signer.Message{
		ID: "evt_1", EndpointID: "5d0c7e1a-93b4-4f62-8a17-c2e90b6d4f38", Time: time.Unix(1790305200, 0),
		Body: []byte(`{"id":"evt_1"}`),
	}
	sign, err := signer.New(scheme, "", secret)
	if err != nil {
		return err
	}
	header := http.Header{}
	if err := sign.Sign(header, m); err != nil {
		return err
	}
	if header.Get(name) != signature {
		return errors.New("the signature is not the known one")
	}

	late := signer.ErrTimestamp
	if scheme == signer.GitHub {
		late = nil
	}
	for _, check := range []struct {
		name, secret string
		body         []byte
		age          time.Duration
		want         error
	}{
		{"the known request", secret, m.Body, signer.Tolerance, nil},
		{"a changed body", secret, []byte(`{"id":"evt_2"}`), 0, signer.ErrSignature},
		{"another secret", signer.NewSecret(scheme), m.Body, 0, signer.ErrSignature},
		{"an old timestamp", secret, m.Body, signer.Tolerance + time.Second, late},
	} {
		t := trial{Case: Case{
			Scheme: scheme, Header: header, Body: check.body, Now: m.Time.Add(check.age),
		}, secret: check.secret}
		if _, err := t.verify(); !errors.Is(err, check.want) {
			return fmt.Errorf("%s got the wrong verdict", check.name)
		}
	}
	return nil
}
