// A typed reply stays in its tab, through other actions and signing in again, until the server has taken it.
{
  const field = document.getElementById('reply-text');
  if (field) {
    const key = field.form.getAttribute('action');
    if (document.querySelector('[data-took-reply]')) sessionStorage.removeItem(key);
    const kept = JSON.parse(sessionStorage.getItem(key));
    // Edit fills the field with another text, which comes first.
    if (kept && (!field.defaultValue || kept.over === field.defaultValue)) field.value = kept.text;
    field.addEventListener('input', () => sessionStorage.setItem(key, JSON.stringify({text: field.value, over: field.defaultValue})));
  }
  document.getElementById('sign-out').form.addEventListener('submit', () => sessionStorage.clear());
}
