// Every page works without this. It keeps the elements marked data-live up to
// date, counts down and copies.
{
  const refreshEvery = 2000;
  const shown = new Map();
  for (const region of document.querySelectorAll('[data-live]')) shown.set(region.id, region.innerHTML);

  // What a person is typing in, reading or pressing must not move.
  const inUse = region => {
    const selection = getSelection();
    return region.querySelector('button:active, [data-confirm]:focus, a:active, summary:active, :is(input, select, textarea):focus') ||
      [...region.querySelectorAll('textarea')].some(field => field.value !== field.defaultValue) ||
      !selection.isCollapsed && region.contains(selection.anchorNode);
  };

  const update = page => {
    for (const region of document.querySelectorAll('[data-live]')) {
      const fresh = page.getElementById(region.id);
      if (!fresh || fresh.innerHTML === shown.get(region.id) || inUse(region)) continue;
      shown.set(region.id, fresh.innerHTML);
      for (const details of region.querySelectorAll('details[id]')) page.getElementById(details.id)?.toggleAttribute('open', details.open);
      const focused = region.contains(document.activeElement) && document.activeElement.id;
      region.replaceChildren(...fresh.childNodes);
      if (focused) document.getElementById(focused)?.focus({preventScroll: true});
    }
    countDown();
  };

  const refresh = () => {
    if (document.hidden) return setTimeout(refresh, refreshEvery);
    const request = new XMLHttpRequest();
    request.open('GET', location.href);
    request.setRequestHeader('Postern-Refresh', '1');
    request.responseType = 'document';
    request.timeout = 30000;
    request.onloadend = () => {
      if (request.status === 200 && new URL(request.responseURL).pathname === '/console/login') return location.reload();
      settleAfter(() => {
        document.getElementById('stale').hidden = request.status === 200;
        if (request.status === 200) update(request.response);
      });
      setTimeout(refresh, refreshEvery);
    };
    request.send();
  };

  // The server gives the time left, so the browser's clock need not be right.
  const deadlines = new WeakMap();
  const countDown = () => {
    for (const time of document.querySelectorAll('[data-left]')) {
      if (!deadlines.has(time)) deadlines.set(time, performance.now() + Number(time.dataset.left));
      const seconds = Math.ceil((deadlines.get(time) - performance.now()) / 1000);
      if (seconds < 3600) time.textContent = seconds > 0 ? `in ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}` : 'now';
    }
  };

  addEventListener('click', async ({target}) => {
    const button = target.closest('[data-copy]');
    if (!button) return;
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = 'Copied';
    setTimeout(() => { button.textContent = 'Copy'; }, 1500);
  });

  countDown();
  setInterval(countDown, 250);
  if (!document.querySelector('[data-still]')) setTimeout(refresh, refreshEvery);
}
