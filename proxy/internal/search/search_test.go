package search

import (
	"strings"
	"testing"
)

func TestWords(t *testing.T) {
	for text, want := range map[string]string{
		"getHTTPStatus": "get HTTP Status", "listURLsOf": "list URLs Of", "repo_list-all.v2": "repo list all v2", "创建issue": "创 建 issue", "tạo mới": "tạo mới",
	} {
		if got := strings.Join(words(text), " "); got != want {
			t.Errorf("the words of %q are %q, want %q", text, got, want)
		}
	}
}

func TestTheBestFitComesFirst(t *testing.T) {
	tools := []Tool{
		{Name: "deleteInvoiceLineNote", Description: "Delete the note of an invoice's line"},
		{Name: "deleteInvoice", Description: "Delete an invoice"},
		{Name: "op17", Title: "List invoices"},
		{Name: "sendMail", Description: "Send a mail.\nIt may carry an invoice.", Parameters: []string{"recipientAddress"}},
	}
	index := NewIndex(tools)
	for query, want := range map[string]string{
		"remove an invoice": "deleteInvoice", "show all the INVOICES": "op17", "recipient": "sendMail", "deleting notes": "deleteInvoiceLineNote",
	} {
		if got := tools[index.Rank(query)[0]].Name; got != want {
			t.Errorf("%q finds %s first, want %s", query, got, want)
		}
	}
	if found := index.Rank("the zebra"); found != nil {
		t.Errorf("words that no tool has find %v", found)
	}
}

func FuzzRank(f *testing.F) {
	f.Add("getHTTPStatus", "Shows\nit", "status \xff")
	f.Fuzz(func(t *testing.T, name, description, query string) {
		index := NewIndex([]Tool{{Name: name, Description: description}, {}})
		if found := index.Rank(query); len(found) > 1 || len(terms(name)) > 0 && len(index.Rank(name)) != 1 {
			t.Errorf("found %v, or the tool is not found by its name", found)
		}
	})
}
