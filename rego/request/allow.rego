# Only callers who have signed in reach this stage. Every restriction on them is a deny.
package postern.request

allow if data.settings.default_allow
