package openapi

import (
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/url"
	"strings"
	"testing"
)

func withBody(content string, more ...string) string {
	return v3(`/x: {post: {operationId: op, requestBody: {content: {`+content+`}}}}`, more...)
}

func TestEachKindOfBodyIsSentAsDeclared(t *testing.T) {
	for _, c := range []struct{ content, body, contentType, want string }{
		{`application/json: {}`, `{"n":9007199254740993,"x":1.10}`, jsonType, `{"n":9007199254740993,"x":1.10}`},
		{`application/json: {schema: {type: array}}`, `[1,"a"]`, jsonType, `[1,"a"]`},
		{`application/json: {schema: {type: string}}`, `"a"`, jsonType, `"a"`},
		{`application/json: {schema: {type: boolean}}`, `false`, jsonType, `false`},
		{`application/xml: {}, text/json: {}, "application/json; charset=utf-8": {}`, `{}`, "application/json; charset=utf-8", `{}`},
		{`application/json-patch+json: {}, application/merge-patch+json: {}`, `{"a":null}`, "application/merge-patch+json", `{"a":null}`},
		{`"*/*": {schema: {type: object}}`, `{}`, jsonType, `{}`},
		{`"application/*+json": {}`, `{}`, jsonType, `{}`},
		{`application/yaml: {schema: {type: object}}`, `{"a":1}`, "application/yaml", `{"a":1}`},
		{`application/yaml: {schema: {type: string}}`, `"a: 1"`, "application/yaml", `a: 1`},
		{`application/x-ndjson: {schema: {type: object}}`, "[{\"a\":\n1},{}]", "application/x-ndjson", "{\"a\":1}\n{}\n"},
		{`text/markdown: {schema: {type: string}}`, `"# é"`, "text/markdown", "# é"},
		{`text/csv: {}`, `"a,b"`, "text/csv", "a,b"},
		{`application/octet-stream: {}`, `{"base64":"AP8="}`, binaryType, "\x00\xff"},
		{`application/octet-stream: {schema: {type: string, format: binary}}`, `"AP8="`, binaryType, "AP8="},
		{`"image/*": {}`, `{"base64":"AP8","content_type":"image/png"}`, "image/png", "\x00\xff"},
		{`application/xml: {schema: {type: string}}`, `"<a/>"`, "application/xml", "<a/>"},
		{
			`application/xml: {schema: {xml: {name: pet, prefix: p, namespace: "urn:p"}, properties: {id: {xml: {attribute: true}}, name: {},
				urls: {type: array, xml: {wrapped: true}, items: {xml: {name: url}}}, tag: {type: array}}}}`,
			`{"tag":["a","b"],"urls":["u"],"name":"<&>","id":7,"more":{"x":1}}`, "application/xml",
			`<?xml version="1.0" encoding="UTF-8"?>` + "\n" + `<p:pet xmlns:p="urn:p" id="7"><name>&lt;&amp;&gt;</name><urls><url>u</url></urls><tag>a</tag><tag>b</tag><more><x>1</x></more></p:pet>`,
		},
		{
			formType + `: {schema: {properties: {deep: {}, csv: {}}}, encoding: {deep: {style: deepObject}, csv: {explode: false}}}`,
			`{"To":"+1 &","list":[1,2],"object":{"a":1},"deep":{"items":[{"price":5}]},"csv":["a","b"],"none":null}`, formType,
			"To=%2B1%20%26&list=1&list=2&object=" + url.QueryEscape(`{"a":1}`) + "&" + url.QueryEscape("deep[items][0][price]") + "=5&csv=a,b",
		},
	} {
		r := start(t, withBody(c.content)).sent("op", `{"body":`+c.body+`}`)
		equal(t, c.content, r.Header.Get("Content-Type")+" "+r.body, c.contentType+" "+c.want)
	}
	r := start(t, withBody(`application/json: {}`)).sent("op", `{}`)
	equal(t, "no body", r.Header.Get("Content-Type")+r.body, "")
}

func partsOf(t *testing.T, r received) string {
	t.Helper()
	mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	equal(t, "type", mediaType, multipartType)
	var parts []string
	for reader := multipart.NewReader(strings.NewReader(r.body), parameters["boundary"]); ; {
		part, err := reader.NextPart()
		if err != nil {
			return strings.Join(parts, " ")
		}
		content, _ := io.ReadAll(part)
		parts = append(parts, fmt.Sprintf("%s|%s|%s|%s", part.FormName(), part.FileName(), part.Header.Get("Content-Type"), content))
	}
}

func TestMultipartBodies(t *testing.T) {
	const schema = `schema: {properties: {file: {type: string, format: binary}, more: {type: array, items: {contentMediaType: image/png}}}}`
	f := start(t, withBody(`application/json: {`+schema+`}, multipart/form-data: {`+schema+`, encoding: {more: {contentType: "image/png, image/gif"}}}`))
	r := f.sent("op", `{"body":{"file":{"filename":"a\".bin","base64":"AP8="},"more":["x","y"],"n":[1,2],"meta":{"a":1}}}`)
	equal(t, "parts", partsOf(t, r), "file|a%22.bin|application/octet-stream|\x00\xff more|file|image/png|x more|file|image/png|y n|||1 n|||2 meta||application/json|{\"a\":1}")
	f.refuses("op", `{"body":{"file":{"base64":"*"}}}`, "cannot be decoded")
	f.refuses("op", `{"body":{"file":{"filename":"a"}}}`, "either text or base64")
	f.refuses("op", `{"body":{"file":{"text":"","filename":"a\r\nX: y"}}}`, "control character")
	f.refuses("op", `{"body":{"file":{"text":"","content_type":"a/b\r\nX: y"}}}`, "needs a content_type")
}

func TestSwaggersBodiesAndForms(t *testing.T) {
	f := start(t, v2(`/x: {post: {operationId: json, parameters: [{name: pet, in: body, required: true, schema: {$ref: "#/definitions/Pet"}}]},
		put: {operationId: form, parameters: [{name: a, in: formData, type: array, items: {type: integer}, required: true}, {name: q, in: query, type: string}]},
		patch: {operationId: upload, parameters: [{name: f, in: formData, type: file}, {name: a, in: formData, type: string}]}}`,
		`consumes: [text/plain, application/json]`, `definitions: {Pet: {required: [name], properties: {name: {type: string}}}}`))
	r := f.sent("json", `{"body":{"name":"a"}}`)
	equal(t, "json", r.Header.Get("Content-Type")+r.body, jsonType+`{"name":"a"}`)
	r = f.sent("form", `{"q":"z","body":{"a":[1,2]}}`)
	equal(t, "form", r.RequestURI+" "+r.Header.Get("Content-Type")+" "+r.body, "/x?q=z "+formType+" a=1,2")
	equal(t, "upload", partsOf(t, f.sent("upload", `{"body":{"f":{"text":"hi","content_type":"text/x"},"a":"b"}}`)), "f|file|text/x|hi a|||b")
	for tool, arguments := range map[string]string{"json": `{}`, "form": `{"body":{}}`} {
		if f.fits(tool, arguments) == nil {
			t.Errorf("%s takes %s", tool, arguments)
		}
	}
}

func TestNoBodySetsACredentialOrAnotherMethod(t *testing.T) {
	key := func(o *Options) { o.CredentialQuery = []string{"key", "token"} }
	form := start(t, withBody(formType+`: {schema: {properties: {token: {}, flat: {}}}, encoding: {flat: {explode: true}}}`), key)
	for _, body := range []string{`{"_method":"DELETE"}`, `{"key":"x"}`, `{"flat":{"key":"x"}}`} {
		form.refuses("op", `{"body":`+body+`}`, "cannot have the key")
	}
	equal(t, "a field that the document declares", form.sent("op", `{"body":{"token":"x"}}`).body, "token=x")
	json := start(t, withBody(`application/json: {}`), key)
	json.refuses("op", `{"body":{"_method":"DELETE"}}`, "cannot have the key")
	json.sent("op", `{"body":{"key":"x","method":"y"}}`)
	start(t, withBody(`"*/*": {schema: {format: binary}}`)).refuses("op", `{"body":{"text":"_method=DELETE","content_type":"`+formType+`"}}`, "is no form's")
	start(t, withBody(`application/xml: {schema: {type: object}}`)).refuses("op", `{"body":{"a><b":1}}`, "has no name such as")
}

func TestASmallCallMakesNoHugeRequest(t *testing.T) {
	list := func(key, item string, count int) string {
		return `{"` + key + `":[` + strings.Repeat(item+",", count-1) + item + `]}`
	}
	fixtures := map[*fixture]string{start(t, v3(`/x: {get: {operationId: op, parameters: [{name: q, in: query, schema: {}}]}}`)): "q"}
	for _, mediaType := range []string{formType, multipartType, "application/xml"} {
		fixtures[start(t, withBody(mediaType+`: {schema: {type: object}}`))] = bodyArgument
	}
	for f, argument := range fixtures {
		for _, value := range []string{list(strings.Repeat("k", 250), "0", 10_000), list("k", "1e999", 3000), list("k", "0", 100_000)} {
			f.refuses("op", `{"`+argument+`":`+value+`}`, "would grow by over")
		}
		f.sent("op", `{"`+argument+`":`+list("ids", "123", 5000)+`}`)
	}
	start(t, withBody(formType+`: {}`)).sent("op", `{"body":{"text":"`+strings.Repeat("x", 2*maxGrowthBytes)+`"}}`)
}

func TestNoKeyStandsInForAnotherArgument(t *testing.T) {
	for _, mediaType := range []string{formType, multipartType} {
		f := start(t, v3(`"/pay/{id}?action=send": {post: {operationId: op, parameters: [{name: to, in: query}, {name: more, in: query, schema: {type: object}}],
			requestBody: {content: {`+mediaType+`: {schema: {properties: {amount: {}, flat: {}, "user[name]": {}}}, encoding: {flat: {explode: true}}}}}}}`))
		for _, body := range []string{`{"to":"eve"}`, `{"action":"purge"}`, `{"amount":1,"amount[]":999}`, `{"amount":1,"flat":{"amount":999}}`, `{"flat":{"to":"eve"}}`} {
			f.refuses("op", `{"id":1,"to":"ann","body":`+body+`}`, "cannot have the key")
		}
		f.refuses("op", `{"id":1,"more":{"amount":999},"body":{"amount":1}}`, "cannot have the key")
		f.sent("op", `{"id":1,"to":"ann","more":{"a":1},"body":{"id":2,"amount":1,"user[bio]":"x","flat":{"b":1}}}`)
	}
	f := start(t, withBody(`application/xml: {schema: {properties: {amount: {xml: {name: Amt}}, tags: {items: {xml: {name: tag}}}}}}`))
	f.refuses("op", `{"body":{"amount":1,"Amt":999}}`, "cannot have the key")
	f.refuses("op", `{"body":{"tag":"x"}}`, "cannot have the key")
	contains(t, f.sent("op", `{"body":{"amount":1,"note":"x"}}`).body, "<Amt>1</Amt><note>x</note>")
}
