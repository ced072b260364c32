import { restoreSettings } from './settings.js'
import { connectTabs } from './tabs.js'

/**
 * Keeps the shown tab and its settings in the page's address, as in `#retries?clients=50&limit=20`, so that
 * they can be linked to and survive a reload. Returns a function that gives the shown panel's id.
 */
export function connectAddress(tablist) {
  const formOf = (panelId) => document.querySelector(`#${panelId} form`)
  const queryOf = (panelId) => String(new URLSearchParams(new FormData(formOf(panelId))))
  const addressOf = (panelId) => `#${panelId}?${queryOf(panelId)}`
  const tabs = connectTabs(tablist, (panelId) => history.pushState(null, '', addressOf(panelId)))

  function follow() {
    const [panelId, query] = location.hash.slice(1).split('?')
    tabs.show(panelId)
    if (query !== queryOf(tabs.shown())) restoreSettings(formOf(tabs.shown()), new URLSearchParams(query))
  }

  for (const form of document.querySelectorAll('[role=tabpanel] form')) {
    form.addEventListener('change', () => history.replaceState(null, '', addressOf(tabs.shown())))
  }
  window.addEventListener('hashchange', follow)
  follow()
  return tabs.shown
}
