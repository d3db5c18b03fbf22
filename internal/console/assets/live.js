// Keeps the elements marked data-live up to date. They are changed in place, so that
// the focus, a selection and whatever is under a resting pointer stay where they are.
{
  const refreshEvery = 2000;
  const main = document.querySelector('main');
  const rows = 'tr, li, article, a.thread';

  // keyOf is the same for the old and the new version of one thing.
  const keyOf = node => {
    // Text goes with the element before it, so that the space between rows never pushes one out of its place.
    if (node.nodeType !== Node.ELEMENT_NODE) return `text after ${node.previousElementSibling ? keyOf(node.previousElementSibling) : ''}`;
    const own = element => element && (element.id || element.getAttribute('href') || element.getAttribute('action') ||
      element.matches('button, input') && `${element.name}=${element.matches('button') ? element.value : ''}`);
    const content = () => own(node.querySelector('button[value]') ?? node.querySelector('a[href]')) || node.textContent;
    return `${node.nodeName} ${own(node) || (node.matches(rows) ? content() : '')}`;
  };

  // A row that has left its list stays for whoever is about to open it. One with a button would offer what can no longer be done.
  const lingers = node => node.matches?.(rows) && node.matches(':hover, :focus-within') && !node.querySelector('button');

  const patchChildren = (parent, fresh) => {
    const unused = new Map();
    for (const node of parent.childNodes) {
      const key = keyOf(node);
      if (!unused.has(key)) unused.set(key, []);
      unused.get(key).push(node);
    }
    const pairs = [...fresh.childNodes].map(node => [unused.get(keyOf(node))?.shift(), node]);
    const lingering = new Set();
    for (const node of [...unused.values()].flat()) {
      if (lingers(node)) {
        node.classList.add('gone');
        lingering.add(node);
      } else node.remove();
    }
    let next = parent.firstChild;
    for (const [old, node] of pairs) {
      while (old && lingering.has(next)) next = next.nextSibling;
      if (old) patch(old, node);
      if (old && old === next) next = next.nextSibling;
      else parent.insertBefore(old ?? node, next);
    }
  };

  const patch = (old, fresh) => {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeType !== Node.ELEMENT_NODE) {
      old.data = fresh.data;
    } else if (!old.matches('[data-confirm]:focus')) { // which may be showing its question
      if (old.matches('details')) fresh.toggleAttribute('open', old.open);
      for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
      for (const {name, value} of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
      patchChildren(old, fresh);
    }
  };

  // holdingStill makes a change, and scrolls so that what is under the pointer, or else has the focus, has not moved.
  const holdingStill = change => {
    const focused = document.activeElement, hovered = [...main.querySelectorAll(':hover')].pop();
    const focusInView = main.contains(focused) && focused.getBoundingClientRect().bottom > 0 && focused.getBoundingClientRect().top < innerHeight;
    const candidates = [];
    for (let at = hovered ?? (focusInView ? focused : main); at !== main; at = at.parentElement) candidates.push([at, at.getBoundingClientRect().top]);
    change();
    if (document.activeElement !== focused && focused.isConnected) focused.focus({preventScroll: true});
    const [anchor, top] = candidates.find(([element]) => element.isConnected) ?? [];
    if (!anchor) return;
    const moved = () => Math.round(anchor.getBoundingClientRect().top - top);
    for (let box = anchor.parentElement; box && moved(); box = box.parentElement) box.scrollTop += moved();
    if (!hovered || !moved()) return;
    // The page could not scroll that far, so it gets room to, until the pointer leaves.
    main.style.marginTop = `${parseFloat(getComputedStyle(main).marginTop) + Math.max(0, -moved())}px`;
    main.style.minHeight = `${innerHeight - main.getBoundingClientRect().top + moved()}px`;
    scrollBy(0, moved());
  };
  main.addEventListener('mouseleave', () => settleAfter(() => { main.style.marginTop = main.style.minHeight = ''; }));

  const update = page => {
    document.getElementById('stale').hidden = !!page;
    for (const region of document.querySelectorAll('[data-live]')) {
      const fresh = page?.getElementById(region.id);
      if (fresh && !region.isEqualNode(fresh)) patchChildren(region, fresh);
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
      setTimeout(refresh, refreshEvery);
      settleAfter(() => holdingStill(() => update(request.status === 200 ? request.response : null)));
    };
    request.send();
  };

  if (!document.querySelector('[data-still]')) setTimeout(refresh, refreshEvery);
}
