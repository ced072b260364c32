/** Makes a tablist work by pointer and arrow keys. Calls `onChoose` with the panel's id when the user picks one. */
export function connectTabs(tablist, onChoose) {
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

  function choose(tab) {
    if (tab === selected) return
    select(tab)
    tab.focus()
    onChoose(panelId(tab))
  }

  for (const tab of tabs) tab.addEventListener('click', () => choose(tab))
  tablist.addEventListener('keydown', ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key]
    if (step) choose(tabs.at((tabs.indexOf(selected) + step) % tabs.length))
  })
  return {
    show: (id) => select(tabs.find((tab) => panelId(tab) === id) ?? tabs[0]),
    shown: () => panelId(selected),
  }
}
