/** Makes a tablist work by pointer and arrow keys. Returns a function that gives the shown panel's id. */
export function connectTabs(tablist) {
  const tabs = [...tablist.children]
  const panelId = (tab) => tab.getAttribute('aria-controls')
  let selected

  function select(chosen) {
    selected = chosen
    for (const tab of tabs) {
      tab.setAttribute('aria-selected', tab === chosen)
      tab.tabIndex = tab === chosen ? 0 : -1
      document.getElementById(panelId(tab)).hidden = tab !== chosen
    }
  }

  for (const tab of tabs) tab.addEventListener('click', () => select(tab))
  tablist.addEventListener('keydown', ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key]
    if (!step) return
    select(tabs.at((tabs.indexOf(selected) + step) % tabs.length))
    selected.focus()
  })
  select(tabs[0])
  return () => panelId(selected)
}
